# The node dies before its new member has started, and so before that has a name.
cluster: {members: 5}
changes:
- {node: cp2, do: memberReplace}
- {at: 200, node: cp2, do: memberRemove}
- {at: 260, node: cp2, do: deleteNode}
faults:
- {when: learning, node: cp2, do: loseNode}
expect: {reason: Complete, healthy: 4}
