# Downtime was allowed for the rollout only. Neither a command nor the way back may use that afterwards.
cluster: {members: 2, spec: {rollout: {allowDowntime: true, bakeSeconds: 0}}}
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {allowDowntime: true, bakeSeconds: 0}}}
- {at: 200, do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}}
- {at: 210, node: cp1, do: plainMemberStop}
- {at: 230, node: cp2, do: repairUndo}
faults:
- {at: 220, for: 300, do: crashOperator}
expect: {reason: DowntimeNotAllowed, healthy: 2, installs: {cp1: 1, cp2: 2}}
