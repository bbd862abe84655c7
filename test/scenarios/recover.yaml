# Two nodes are lost for good, and the third goes on from its own data.
changes:
- {at: 10, node: cp3, do: {recover: {}}}
- {at: 20, node: cp3, do: {recover: {gone: [cp1, cp2]}}}
faults:
- {node: cp1, do: loseNode}
- {node: cp2, do: loseNode}
expect: {reason: Restored, healthy: 1, restores: 1, setAside: {cp3: 1}}
