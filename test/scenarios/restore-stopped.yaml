# The usual way: stop the others, restore on one node, and wait.
changes:
- do: backupSave
- {at: 60, node: cp2, do: stopForRestore}
- {at: 60, node: cp3, do: stopForRestore}
- {at: 150, do: {restore: {}}}
expect: {reason: Restored, healthy: 3, restores: 1, setAside: {cp1: 1, cp2: 1, cp3: 1}}
