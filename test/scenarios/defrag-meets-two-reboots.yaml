# The guard is back after the reboots, so the defragmentation does not begin again.
changes:
- {at: 1, do: defragAll}
faults:
- {at: 5, node: cp2, for: 20, do: reboot}
- {at: 5, node: cp3, for: 20, do: reboot}
expect: {reason: Complete, healthy: 3}
