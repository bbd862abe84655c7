# An entry for a node that has left, or has yet to join, stops nothing.
changes:
- do: {apply: {args: {snapshot-count: 5000}, nodes: [{name: cp4, args: {log-level: warn}}]}}
expect: {reason: Complete}
