# The older image crashes on the first member, which goes back. So does etcd's downgrade.
cluster: {version: 3.7.1}
changes:
- {at: 0, do: {apply: {image: "registry.k8s.io/etcd:3.6.11-0", args: {auth-token: CRASHES}}}}
- {at: 1, do: {downgrade: 3.6.11}}
expect: {reason: RevisionFailed, procedure: etcd exited, version: 3.7.1, minUp: 2}
