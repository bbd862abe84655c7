# A drain that cannot finish names the pods, changes nothing, and gives the node back.
faults:
- {node: cp2, for: 200, do: stuckTenant}
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {drain: true, drainTimeoutSeconds: 60}}}
expect: {reason: RevisionFailed, message: default/tenant, minUp: 3, installs: {cp1: 0, cp2: 0, cp3: 0}}
