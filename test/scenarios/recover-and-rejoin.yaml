# Two nodes are cut off and given up. They rejoin when the network is back.
changes:
- {at: 60, do: {recover: {gone: [cp2, cp3]}}}
faults:
- {node: cp2, for: 200, do: partition}
- {node: cp3, for: 200, do: partition}
expect: {reason: Restored, healthy: 3, restores: 1, setAside: {cp1: 1, cp2: 1, cp3: 1}}
