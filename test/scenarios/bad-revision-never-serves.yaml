# etcd runs and answers, but never joins its peers.
faults:
- do: {badRevision: neverServes}
expect: {reason: RevisionFailed, message: "linearizable read", healthy: 3, installs: {cp1: 0, cp2: 2, cp3: 0}}
