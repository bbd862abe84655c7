# An edit on which etcd never serves does not become the base, so `repair` puts back what ran before it.
cluster: {adopted: false, spec: {rollout: {paused: true}}}
changes:
- {at: 60, node: cp2, do: {repair: {}}}
faults:
- {at: 20, node: cp2, do: breakManifest}
expect: {reason: Paused, healthy: 3, installs: {cp2: 1}}
