# From 3.4 to 3.7: a skipped minor is refused, and the way back waits for its command.
cluster: {version: 3.4.23}
changes:
- {at: 0, do: {apply: {image: "registry.k8s.io/etcd:3.6.11-0", rollout: {bakeSeconds: 0}}}}
- {at: 10, do: {apply: {image: "registry.k8s.io/etcd:3.5.32-0", rollout: {bakeSeconds: 0}}}}
- {at: 70, do: {apply: {image: "registry.k8s.io/etcd:3.6.11-0", rollout: {bakeSeconds: 0}}}}
- {at: 130, do: {apply: {image: "registry.k8s.io/etcd:3.7.1-0", rollout: {bakeSeconds: 0}}}}
- {at: 190, do: undo}
expect: {reason: VersionRefused, message: rollout downgrade, version: 3.7.1}
