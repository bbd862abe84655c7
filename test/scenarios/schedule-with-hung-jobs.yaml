# A backup that hangs moves on to the next node.
changes:
- do: {apply: {backup: {schedule: "*/2 * * * *"}}}
faults:
- {node: cp2, do: hungJobs, for: 900}
- {node: cp3, do: hungJobs, for: 900}
expect: {reason: Complete}
