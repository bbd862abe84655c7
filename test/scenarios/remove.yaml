# A member that answers is not removed. One whose node is gone is, and the upgrade then goes on.
cluster: {members: 5}
changes:
- {node: cp5, do: memberRemove}
- {at: 20, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}}
- {at: 90, node: cp5, do: memberRemove}
- {at: 100, node: cp5, do: deleteNode}
faults:
- {at: 10, node: cp5, do: loseNode}
expect: {reason: Complete, healthy: 4, minUp: 3, version: 3.5.30}
