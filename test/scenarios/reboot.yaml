# A node goes down while it has no manifest.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {when: retiring, for: 20, do: reboot}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
