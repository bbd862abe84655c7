# A wiped member creates no cluster, and waits until someone replaces it from its node.
changes:
- {at: 60, node: cp2, do: memberReplaceLocal}
faults:
- {node: cp2, do: wipeDisk}
expect: {reason: Complete, healthy: 3, minUp: 2, restores: 0}
