# Every member has reached the new minor, so only the settings go back.
cluster: {version: 3.5.32}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.6.5-0", args: {auth-token: FAILS_LATE}, rollout: {bakeSeconds: 0}}}
expect: {reason: RevisionFailed, message: "on the new image", version: 3.6.5, installs: {cp1: 2, cp2: 2, cp3: 2}}
