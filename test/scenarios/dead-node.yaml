# A dead node's guard stays Ready for 52 s. The replica without the Lease closes the budget long before that.
faults:
- {node: cp3, for: 100, do: reboot}
- {for: 60, do: crashOperator}
- {at: 5, node: cp2, do: drain}
expect: {reason: Complete, minUp: 2}
