# The same crash on the plain path. Nothing retries the revision.
cluster: {spec: {rollout: {hitless: false}}}
faults:
- do: {badRevision: crashes}
expect: {reason: RevisionFailed, message: "auth options", healthy: 3, installs: {cp1: 0, cp2: 2, cp3: 0}}
