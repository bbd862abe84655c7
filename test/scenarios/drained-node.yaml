# The drained node hands its leadership over and holds the budget against a second drain and a rollout.
faults:
- {node: cp1, for: 60, do: drain}
- {at: 2, node: cp2, do: drain}
changes:
- {at: 1, do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}}
expect: {reason: Complete, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
