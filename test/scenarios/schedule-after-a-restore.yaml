# Backups go on in a restored cluster, even while its status cannot be written.
cluster: {spec: {backup: {schedule: "*/2 * * * *"}}}
changes:
- {at: 60, node: cp2, do: stopForRestore}
- {at: 60, node: cp3, do: stopForRestore}
- {at: 150, do: {restore: {}}}
faults:
- {at: 70, do: {refusedWrites: status}, for: 1200}
expect: {reason: Restored, healthy: 3, restores: 1}
