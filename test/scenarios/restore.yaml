# All data is lost. One restore brings three members back, and the spec from the backup waits for `rollout resume`.
changes:
- do: backupSave
- {at: 10, do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}}
- {at: 70, node: cp2, do: {restore: {gone: [cp1, cp3]}}}
faults:
- {at: 60, node: cp1, do: wipeDisk}
- {at: 60, node: cp2, do: wipeDisk}
- {at: 60, node: cp3, do: wipeDisk}
expect: {reason: Restored, healthy: 3, restores: 1, installs: {cp1: 3, cp2: 2, cp3: 3}}
