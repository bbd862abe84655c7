# A follower is cut off just as its peer claims a step. The peer waits.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {when: waiting, node: cp3, for: 90, do: partition}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
