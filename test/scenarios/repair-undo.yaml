# With no operator, `repair --undo` on one node takes every member back, one at a time.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}
- {at: 70, node: cp3, do: repairUndo}
faults:
- {at: 60, for: 300, do: crashOperator}
expect: {reason: RevisionFailed, message: "repair --undo", version: 3.5.16, minUp: 2, installs: {cp1: 2, cp2: 2, cp3: 2}}
