# `member start` finishes a join that `member stop --for-restore` cut short.
changes:
- do: backupSave
- {at: 60, node: cp2, do: memberReplace}
- {at: 66, node: cp2, do: stopForRestore}
- {at: 120, node: cp2, do: memberStart}
expect: {reason: Complete, healthy: 3}
