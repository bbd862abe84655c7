# `member stop --for-restore` on a node that is already following the restore does not strand it.
changes:
- do: backupSave
- {at: 60, node: cp2, do: stopForRestore}
- {at: 100, do: {restore: {gone: [cp3]}}}
- {at: 200, node: cp3, do: stopForRestore}
faults:
- {at: 70, node: cp3, for: 130, do: reboot}
expect: {reason: Restored, healthy: 3, setAside: {cp3: 1}}
