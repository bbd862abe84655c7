# While one member is stopped, a new revision disturbs no other, and a second stop waits.
changes:
- {node: cp3, do: memberStop}
- {at: 20, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}}
- {at: 30, node: cp2, do: memberStop}
- {at: 300, node: cp3, do: memberStart}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 2}}
