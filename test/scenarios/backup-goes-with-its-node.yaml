# The only backup is on a node that is lost, so another is taken.
changes:
- do: backupSave
faults:
- {at: 20, node: cp3, do: loseNode}
