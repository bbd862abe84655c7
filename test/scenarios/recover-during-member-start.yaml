# A node that was in the middle of `member start` is no longer held, and follows the recovery.
changes:
- {node: cp3, do: memberStop}
- {at: 30, node: cp3, do: memberStart}
- {at: 40, do: {recover: {gone: [cp2, cp3]}}}
faults:
- {at: 31, node: cp2, for: 100, do: reboot}
- {at: 31, node: cp3, for: 100, do: reboot}
expect: {reason: Restored, healthy: 3, setAside: {cp3: 1}}
