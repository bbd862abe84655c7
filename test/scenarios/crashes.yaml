# The operator, an agent and a keeper die in mid-step.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0"}}
faults:
- {when: claimed, for: 15, do: crashOperator}
- {when: retiring, for: 10, do: crashKeeper}
- {when: gating, for: 20, do: crashAgent}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
