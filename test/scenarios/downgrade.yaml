# One minor back: an older image waits for the command, which takes a snapshot and has etcd rewrite the data first.
cluster: {version: 3.7.1}
changes:
- {at: 0, do: {apply: {image: "registry.k8s.io/etcd:3.6.11-0"}}}
- {at: 20, do: {downgrade: 3.6.11}}
expect: {reason: Complete, version: 3.6.11, procedure: every member runs etcd 3.6, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
