# The new member is wiped before its keeper has seen it catch up, and starts again on a blank log. It is added afresh.
changes:
- {node: cp2, do: memberReplace}
faults:
- {at: 5, node: cp2, for: 20, do: crashKeeper}
- {at: 10, node: cp2, do: wipeDisk}
expect: {reason: Complete, healthy: 3, setAside: {cp2: 2}}
