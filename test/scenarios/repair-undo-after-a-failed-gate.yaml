# The revision is undone already, so `repair --undo` leaves the sound one before it alone, on every node.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
- {at: 200, node: cp1, do: repairUndo}
- {at: 220, node: cp2, do: repairUndo}
- {at: 240, node: cp3, do: repairUndo}
faults:
- {at: 100, do: {badRevision: crashes}}
expect: {reason: RevisionFailed, healthy: 3, installs: {cp1: 3, cp2: 1, cp3: 1}}
