# The step under way is finished, and no other member gets the old target.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
- {when: gating, do: {apply: {image: "registry.k8s.io/etcd:3.5.32-0"}}}
expect: {reason: Complete, version: 3.5.32, installs: {cp1: 1, cp2: 2, cp3: 1}}
