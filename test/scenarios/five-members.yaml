# Five members go from 3.6 to 3.7, and wait while one is cut off.
cluster: {members: 5, version: 3.6.11}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.7.1-0"}}
faults:
- {when: gating, node: cp5, for: 40, do: partition}
expect: {reason: Complete, version: 3.7.1}
