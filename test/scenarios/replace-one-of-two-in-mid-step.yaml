# One of two members cannot be removed while it is down. The refusal leaves its step alone.
cluster: {members: 2}
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0, allowDowntime: true}}}
- {at: 4, node: cp2, do: memberReplaceLocal}
expect: {reason: Complete, installs: {cp1: 1, cp2: 1}}
