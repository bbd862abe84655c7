# The operator defragments by itself, then on request: one member at a time, under the budget and behind a detour.
changes:
- {at: 100, do: defragAll}
faults:
- do: fragmentation
# So that it has every report, and not only the leader's, when it picks the first.
- {for: 5, do: crashOperator}
expect: {reason: Complete, installs: {cp1: 0, cp2: 0, cp3: 0}, maxApiStallSeconds: 0, maxLeaderChanges: 2}
