# A member dies while a stopped kubelet has yet to act on the step. The old etcd is kept, and with it the quorum.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}
faults:
- {when: retiring, for: 30, do: stopKubelet}
- {at: 15, for: 120, node: cp3, do: reboot}
expect: {reason: Complete, version: 3.5.30, minUp: 2, installs: {cp1: 1, cp2: 2, cp3: 1}}
