# A node whose agent stays down is not asked.
changes:
- do: {apply: {backup: {schedule: "*/2 * * * *"}}}
faults:
- {node: cp2, do: crashAgent, for: 900}
- {node: cp3, do: crashAgent, for: 900}
expect: {reason: Complete}
