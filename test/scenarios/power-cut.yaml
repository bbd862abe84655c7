# Every node goes down in mid-step, on the plain path.
cluster: {spec: {rollout: {hitless: false}}}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {hitless: false}}}
faults:
- {when: gating, for: 60, do: powerCut}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
