# The disk is wiped between the swap and the start. The message's way out leads to the node that still has every write.
changes:
- {at: 5, node: cp2, do: stopForRestore}
- {at: 20, node: cp3, do: {recover: {gone: [cp1]}}}
- {at: 270, node: cp3, do: stopForRestore}
- {at: 290, node: cp3, do: {recover: {gone: [cp1]}}}
- {at: 300, node: cp2, do: {recover: {gone: [cp1]}}}
faults:
- {at: 4, node: cp1, do: loseNode}
- {at: 47, node: cp3, do: wipeDisk}
expect: {healthy: 2}
