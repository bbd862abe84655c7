# Every address changes, so there is no quorum to correct the member list with.
faults:
- {do: powerCut}
- {do: readdress, node: cp1}
- {do: readdress, node: cp2}
- {do: readdress, node: cp3}
changes:
- {at: 60, do: memberMoveLocal, node: cp1}
- {at: 90, do: memberMoveLocal, node: cp2}
- {at: 200, do: memberMoveLocal, node: cp3}
expect: {reason: Complete, moved: [cp1, cp2, cp3], healthy: 3, restores: 0}
