# The API takes no write, so each node is repaired by hand. Then the spec catches up, with no restart.
changes:
- {at: 10, node: cp2, do: {repair: {quota-backend-bytes: 8Gi}}}
- {at: 10, node: cp3, do: {repair: {quota-backend-bytes: 8Gi}}}
- {at: 40, node: cp1, do: {repair: {quota-backend-bytes: 8Gi}}}
- {at: 90, do: {apply: {args: {quota-backend-bytes: 8Gi}}}}
faults:
- do: noSpace
expect: {reason: Complete, healthy: 3, installs: {cp1: 1, cp2: 1, cp3: 1}}
