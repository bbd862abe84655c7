# The task is still open when its member is removed, and ends with that.
cluster: {members: 5}
faults:
- {at: 10, do: fragmentation}
- {at: 21, node: cp3, do: loseNode}
changes:
- {at: 100, node: cp3, do: memberRemove}
expect: {reason: Complete, healthy: 4}
