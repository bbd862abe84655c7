# Load kills every member at once. Each goes back by itself, with no quorum and no API.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
faults:
- do: {badRevision: failsLate}
expect: {reason: RevisionFailed, message: "out of memory", healthy: 3, installs: {cp1: 2, cp2: 2, cp3: 2}}
