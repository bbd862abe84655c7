# The second spec renders the same manifests, so the first one's bake goes on.
changes:
- {at: 50, do: {apply: {args: {auth-token: FAILS_LATE}}}}
- {at: 70, do: {apply: {image: "registry.k8s.io/etcd:3.5.16-0", args: {auth-token: FAILS_LATE}}}}
expect: {reason: RevisionFailed, installs: {cp1: 0, cp2: 2, cp3: 0}}
