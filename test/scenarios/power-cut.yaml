# Every node goes down in mid-step, on the plain path. The step is called off, since the others are not back yet.
cluster: {spec: {rollout: {hitless: false}}}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {hitless: false}}}
faults:
- {when: gating, for: 60, do: powerCut}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 3, cp3: 1}}
