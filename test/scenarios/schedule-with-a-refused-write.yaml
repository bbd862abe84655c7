# A write that is refused holds up no other.
changes:
- {at: 1, do: {apply: {backup: {schedule: "*/2 * * * *"}, args: {snapshot-count: 5000}}}}
faults:
- {do: {refusedWrites: revisions}, for: 700}
expect: {reason: Complete}
