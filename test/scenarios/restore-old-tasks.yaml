# The backup holds an open order and a task to replace a member. Neither moves anything after the restore.
changes:
- {node: cp3, do: memberReplace}
- do: backupSave
- {at: 100, node: cp2, do: stopForRestore}
- {at: 100, node: cp3, do: stopForRestore}
- {at: 130, do: {restore: {}}}
- {at: 300, do: resume}
expect: {reason: Complete, healthy: 3, restores: 1, setAside: {cp1: 1, cp2: 1, cp3: 2}}
