# The disk is wiped between the swap and the start. The message's way out: stop for a restore, and begin again.
cluster: {members: 1}
changes:
- {at: 0, do: backupSave}
- {at: 20, do: {restore: {}}}
- {at: 270, do: stopForRestore}
- {at: 300, do: {restore: {}}}
faults:
- {at: 28, do: wipeDisk}
expect: {healthy: 1}
