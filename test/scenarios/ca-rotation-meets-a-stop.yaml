# An order of the rotation reaches a node that is stopping for a restore. The node takes the next one all the same.
changes:
- {do: rotateCa}
- {at: 2, node: cp2, do: stopForRestore}
- {at: 100, node: cp2, do: memberStart}
faults:
- {node: cp2, for: 60, do: slowDisk}
expect: {reason: Complete, healthy: 3, rotated: true}
