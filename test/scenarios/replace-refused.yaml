# A healthy member is not replaced while another is down.
changes:
- {at: 5, node: cp2, do: memberReplaceLocal}
faults:
- {node: cp3, for: 60, do: reboot}
expect: {reason: Complete, healthy: 3, minUp: 2, setAside: {cp2: 0}}
