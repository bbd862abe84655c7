# The API takes no write, so the lost member is removed on a node. Only then can the others make room.
faults:
- {node: cp3, do: loseNode}
- {at: 1, do: noSpace}
expect: {healthy: 2}
