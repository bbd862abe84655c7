# The same patch release without the detour: each API server stalls for most of a minute.
cluster: {spec: {rollout: {hitless: false}}}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {hitless: false}}}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
