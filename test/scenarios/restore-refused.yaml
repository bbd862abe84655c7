# A restore is refused while the old cluster has quorum, and goes ahead once the others are stopped.
changes:
- do: backupSave
- {at: 10, do: {restore: {}}}
- {at: 20, node: cp2, do: stopForRestore}
- {at: 20, node: cp3, do: stopForRestore}
- {at: 50, do: {restore: {}}}
- {at: 200, do: resume}
expect: {reason: Complete, healthy: 3, restores: 1, setAside: {cp1: 1, cp2: 1, cp3: 1}}
