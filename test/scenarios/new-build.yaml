# A keeper is replaced only between steps, and no member restarts for it.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
faults:
- {when: retiring, do: newBuild}
expect: {reason: Complete, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
