# The first revision is the flawed one. The members go back to it, it fails too, and they go back again.
changes:
- do: {apply: {args: {auth-token: FAILS_LATE}, rollout: {bakeSeconds: 0}}}
- {at: 40, do: {apply: {args: {auth-token: FAILS_LATE, snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}}
expect: {reason: RevisionFailed, healthy: 3, installs: {cp1: 4, cp2: 4, cp3: 4}}
