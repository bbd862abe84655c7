# Back to the snapshot from before an upgrade that came with adoption. Its spec asks for that upgrade, and must wait.
cluster: {version: 3.5.32, spec: {image: "registry.k8s.io/etcd:3.6.11-0", rollout: {bakeSeconds: 0}}, adopted: false}
changes:
- {at: 60, node: cp2, do: stopForRestore}
- {at: 60, node: cp3, do: stopForRestore}
- {at: 90, do: {restore: {image: "registry.k8s.io/etcd:3.5.32-0"}}}
expect: {reason: Restored, version: 3.5.32, healthy: 3, restores: 1}
