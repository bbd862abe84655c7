# With kubeadm's manifest removed, its newer patch release is no longer held.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.16-0"}}
faults:
- {node: cp2, for: 70, do: kubeadmUpgrade}
- {at: 100, node: cp2, do: removeManifest}
changes:
- {at: 130, node: cp2, do: {repair: {}}}
expect: {reason: Complete, version: 3.5.16, healthy: 3}
