# The only node's address changes under it.
cluster: {members: 1, spec: {rollout: {allowDowntime: true}}}
faults:
- {do: readdress}
- {do: reboot}
changes: [{at: 60, do: memberMoveLocal}]
expect: {reason: Complete, moved: [cp1], healthy: 1}
