# A release in mid-rollout lets the step finish. Then the keepers leave.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
- {when: retiring, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", managed: false}}}
expect: {reason: Released, healthy: 3, installs: {cp1: 0, cp2: 1, cp3: 0}}
