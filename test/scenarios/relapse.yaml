# A member that dies after its gate stops the rollout.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {at: 12, node: cp2, do: killEtcd}
expect: {reason: MemberRelapsed, healthy: 3, installs: {cp1: 0}}
