# After `recover`, one report is old and one node has lost its journal, so the cluster looks like one of two.
# The budget stays, and keeps a drain off the only voter.
changes:
- {at: 15, node: cp2, do: {recover: {gone: [cp1, cp3]}}}
faults:
- {at: 1, node: cp1, for: 159, do: reboot}
- {at: 9, node: cp2, do: drain}
- {at: 10, node: cp3, for: 150, do: reboot}
- {at: 16, node: cp3, for: 1, do: tornJournal}
- {at: 17, node: cp2, for: 160, do: crashAgent}
expect: {reason: Restored, restores: 1}
