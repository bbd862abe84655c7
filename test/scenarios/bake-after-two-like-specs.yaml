# The second spec renders the same manifests, and comes when the first one's order has been delivered. The bake still holds.
changes:
- {at: 50, do: {apply: {args: {auth-token: FAILS_LATE}}}}
- {when: waiting, do: {apply: {image: "registry.k8s.io/etcd:3.5.16-0", args: {auth-token: FAILS_LATE}}}}
expect: {reason: RevisionFailed, installs: {cp1: 0, cp2: 2, cp3: 0}}
