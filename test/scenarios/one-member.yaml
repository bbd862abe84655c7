# A single member is not restarted until downtime is allowed.
cluster: {members: 1, adopted: false}
changes:
- {at: 60, do: {apply: {rollout: {allowDowntime: true}}}}
expect: {reason: Complete, installs: {cp1: 1}}
