# What fails on a node is reported, and tried again.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
faults:
- {node: cp1, do: failingEffects, for: 200}
- {node: cp2, do: failingEffects, for: 200}
expect: {reason: Complete, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
