# The backup goes to the one node that can store it, though the spec has a mistake.
faults:
- {node: cp3, do: fullDisk, for: 60}
- {node: cp2, do: fullDisk, for: 60}
changes:
- do: {apply: {args: {snapshot-cuont: 5000}}}
- {at: 5, do: backupSave}
expect: {reason: InvalidSpec}
