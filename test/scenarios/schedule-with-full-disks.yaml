# Only the leader can store a backup.
changes:
- do: {apply: {backup: {schedule: "*/2 * * * *"}}}
faults:
- {node: cp2, do: fullDisk, for: 700}
- {node: cp3, do: fullDisk, for: 700}
expect: {reason: Complete}
