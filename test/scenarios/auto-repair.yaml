# After the grace period a wiped member is replaced and a deleted node's is removed. One that is only down stays.
cluster: {members: 5, spec: {membership: {autoRepair: true, graceSeconds: 60}}}
changes:
- {at: 310, node: cp5, do: deleteNode}
faults:
- {node: cp2, do: wipeDisk}
- {at: 150, node: cp3, for: 100, do: reboot}
- {at: 300, node: cp5, do: loseNode}
expect: {reason: Complete, healthy: 4, minUp: 4, installs: {cp3: 0}}
