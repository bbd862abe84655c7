# A defragmentation that waits for a wiped member does not hold up that member's repair.
cluster: {spec: {membership: {autoRepair: true, graceSeconds: 20}}}
changes:
- {at: 5, do: defragAll}
faults:
- {node: cp2, do: wipeDisk}
expect: {reason: Complete, healthy: 3}
