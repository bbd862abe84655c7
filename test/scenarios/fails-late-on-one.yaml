# One member fails after the rollout. The two that serve follow it back, one at a time.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
faults:
- do: {badRevision: failsLateOnOne}
expect: {reason: RevisionFailed, message: "code 2", minUp: 2, installs: {cp1: 2, cp2: 2, cp3: 2}}
