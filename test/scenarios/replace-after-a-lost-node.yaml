# A lost node's last report knows of no later member. It must not make that one look removed.
cluster: {members: 5}
changes:
- {at: 70, node: cp5, do: memberRemove}
- {at: 90, node: cp2, do: memberReplace}
- {at: 150, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}}
faults:
- {node: cp5, do: loseNode}
expect: {reason: Complete, healthy: 4, version: 3.5.30}
