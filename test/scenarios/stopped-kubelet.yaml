# The kubelet stops just as the manifest changes. The old process must not pass the gate.
cluster: {spec: {rollout: {hitless: false}}}
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {hitless: false}}}
faults:
- {when: gating, for: 60, do: stopKubelet}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
