# The spec names a minor that the cluster has left, so the node joins on the image that the others run.
cluster: {members: 2, version: 3.6.11, spec: {rollout: {allowDowntime: true}}}
faults:
- {node: cp2, for: 400, do: reboot}
changes:
- {at: 5, node: cp1, do: {recover: {gone: [cp2]}}}
- {at: 100, do: {apply: {image: "registry.k8s.io/etcd:3.7.1-0", rollout: {allowDowntime: true}}}}
- {at: 110, do: resume}
- {at: 300, do: {apply: {rollout: {allowDowntime: true}}}}
expect: {reason: VersionRefused, version: 3.7.1, healthy: 2}
