# The operator has never seen the member, and must still wait for `rollout resume`.
cluster: {members: 1, adopted: false, spec: {rollout: {allowDowntime: true}}}
changes:
- {at: 5, do: {recover: {}}}
faults:
- {for: 60, do: crashKeeper}
- {at: 50, for: 100, do: slowStart}
- {at: 51, do: killEtcd}
expect: {reason: Restored, restores: 1}
