# Leadership lands on the member that is about to be restarted, and is moved off it.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {when: claimed, do: leaderChange}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
