# A restart comes between a flawed revision and its load. The members go back past both, in one step.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
changes:
- {at: 40, do: restart}
faults:
- do: {badRevision: failsLate}
expect: {reason: RevisionFailed, healthy: 3, installs: {cp1: 3, cp2: 3, cp3: 3}}
