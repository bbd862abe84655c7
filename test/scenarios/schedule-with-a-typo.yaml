# A mistake elsewhere in the spec does not stop the schedule.
changes:
- do: {apply: {backup: {schedule: "*/2 * * * *"}}}
- {at: 60, do: {apply: {backup: {schedule: "*/2 * * * *"}, args: {snapshot-cuont: 5000}}}}
- {at: 600, do: pause}
expect: {reason: InvalidSpec}
