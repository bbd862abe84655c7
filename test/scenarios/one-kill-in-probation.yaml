# One kill from outside, and a reboot, are not the revision's fault.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}
faults:
- {at: 60, node: cp2, do: killEtcd}
- {at: 100, node: cp2, do: reboot}
- {at: 200, node: cp2, do: killEtcd}
- {at: 240, node: cp3, do: killEtcd}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
