# A restore that takes over from `member start`, and is then called off, leaves the member started.
cluster: {spec: {rollout: {minReadySeconds: 60, bakeSeconds: 0}}}
changes:
- do: backupSave
- {at: 10, node: cp2, do: memberStop}
- {at: 60, node: cp2, do: memberStart}
- {at: 85, node: cp2, do: {restore: {gone: [cp1, cp3]}}}
- {at: 150, do: restart}
faults:
- {at: 70, do: powerCut, for: 15}
expect: {reason: Complete, healthy: 3, restores: 0}
