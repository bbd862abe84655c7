# The learner exits for want of a quorum, and is replaced again as its message suggests. The join must still end.
changes:
- {node: cp2, do: memberReplace}
- {at: 12, node: cp2, do: memberReplaceLocal}
faults:
- {at: 5, node: cp3, do: partition, for: 60}
expect: {reason: Complete, healthy: 3}
