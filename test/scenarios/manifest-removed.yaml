# The manifest is back before the kubelet has stopped the old etcd. That exit is no failure of the revision.
faults:
- {node: cp2, for: 2, do: stuckKubelet}
- {node: cp2, do: removeManifest}
expect: {reason: Complete, healthy: 3}
