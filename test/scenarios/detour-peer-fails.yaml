# The peer at the end of the detour goes down, so the step is called off, and taken again later.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {when: retiring, for: 40, do: detourPeerFails}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 2, cp3: 1}}
