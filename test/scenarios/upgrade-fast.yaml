# A patch release on the fast path: followers first, one change of leader, and no API stall.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}, maxLeaderChanges: 1, maxApiStallSeconds: 0}
