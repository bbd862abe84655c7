# The last member fails after the cluster has moved to 3.5, so it keeps the new image.
cluster: {version: 3.4.23}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", args: {log-level: warn}, rollout: {bakeSeconds: 0, minReadySeconds: 20}}}
faults:
- {at: 74, node: cp1, do: killEtcd}
expect: {reason: RevisionFailed, message: on the new image, version: 3.5.30}
