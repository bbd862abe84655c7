# The last member on the old minor is wiped. With no API, it joins on the minor that its orders named.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.6.5-0", rollout: {bakeSeconds: 0}}}
- {at: 100, node: cp1, do: memberReplaceLocal}
cluster: {version: 3.5.32}
faults:
- {at: 14, node: cp1, do: wipeDisk}
expect: {reason: Complete, version: 3.6.5, healthy: 3}
