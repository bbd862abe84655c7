# The member is back before its fix has removed it, so it is replaced as a healthy one, under the budget.
changes:
- {at: 10, node: cp2, do: memberReplace}
faults:
- {node: cp2, for: 30, do: reboot}
- {when: rebuilding, for: 1, do: partition}
expect: {reason: Complete, healthy: 3, setAside: {cp2: 1}}
