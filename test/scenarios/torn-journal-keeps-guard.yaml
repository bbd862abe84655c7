# A node that cannot say which member it runs keeps its guard, or a drain of it would need no budget.
faults:
- {node: cp2, for: 100, do: drain}
- {at: 20, node: cp3, for: 60, do: tornJournal}
- {at: 25, node: cp3, do: drain}
expect: {minUp: 2}
