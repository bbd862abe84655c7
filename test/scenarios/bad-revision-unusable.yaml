# etcd is healthy, but the API server cannot use it. The detour must not hide that.
faults:
- do: {badRevision: unusable}
expect: {reason: RevisionFailed, message: "API server", healthy: 3, installs: {cp1: 0, cp2: 2, cp3: 0}}
