# A member that goes on being killed takes its revision with it.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}
faults:
- {at: 60, node: cp2, do: killEtcd}
- {at: 100, node: cp2, do: killEtcd}
expect: {reason: RevisionFailed, message: "for the second time", version: 3.5.16, installs: {cp1: 2, cp2: 2, cp3: 2}}
