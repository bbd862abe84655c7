# Called off before the first restart, etcd's downgrade is cancelled, and the older image waits again.
cluster: {version: 3.7.1}
changes:
- {at: 0, do: {downgrade: 3.6.11}}
- {at: 6, do: cancel}
expect: {reason: VersionRefused, message: rollout downgrade, procedure: called off, version: 3.7.1, installs: {cp1: 0, cp2: 0, cp3: 0}}
