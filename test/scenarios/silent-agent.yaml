# Nothing is known of a member whose agent is down, so a rollout waits for the agent.
faults:
- {node: cp2, do: crashAgent, for: 300}
changes:
- {at: 120, do: {apply: {args: {snapshot-count: 5000}}}}
expect: {reason: Complete, minUp: 2}
