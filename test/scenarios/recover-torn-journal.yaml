# The only journal that knew of the recovery is lost. The new cluster id still pauses rollouts.
cluster: {members: 1, spec: {rollout: {allowDowntime: true}}}
changes:
- do: memberStop
- {at: 30, do: {recover: {}}}
faults:
- {at: 20, for: 100, do: crashOperator}
- {at: 70, do: tornJournal}
expect: {reason: Restored, healthy: 1}
