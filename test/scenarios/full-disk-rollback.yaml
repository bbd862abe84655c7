# The disk fills after the manifest has changed. The rollback goes ahead.
faults:
- do: {badRevision: crashes}
- {when: gating, for: 60, do: fullDisk}
expect: {reason: RevisionFailed, message: "auth options", healthy: 3, installs: {cp1: 0, cp2: 2, cp3: 0}}
