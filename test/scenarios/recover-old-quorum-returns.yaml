# Two members that were given up return, and elect a leader before their keepers run. Then both rejoin.
changes:
- {at: 10, do: {recover: {gone: [cp2, cp3]}}}
faults:
- {node: cp2, for: 100, do: reboot}
- {node: cp3, for: 100, do: reboot}
- {at: 99, node: cp2, for: 90, do: crashKeeper}
- {at: 99, node: cp3, for: 90, do: crashKeeper}
expect: {reason: Restored, healthy: 3, restores: 1, setAside: {cp1: 1, cp2: 1, cp3: 1}}
