# A turn of the keeper outlasts the detour's rule, which is renewed beside it.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
faults:
- {node: cp2, do: slowDisk, for: 200}
expect: {reason: Complete, minUp: 2, maxApiStallSeconds: 1}
