# The second revision bakes on one member. The other two run a sound one, which `repair --undo` leaves alone.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
- {at: 100, do: {apply: {args: {snapshot-count: 6000}, rollout: {bakeSeconds: 120}}}}
- {at: 150, node: cp3, do: repairUndo}
expect: {reason: Complete, installs: {cp1: 2, cp2: 2, cp3: 2}}
