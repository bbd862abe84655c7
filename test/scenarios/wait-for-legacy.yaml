# A crash and a reboot of the old member are no signal. Its owner's removal is, and the upgrade follows.
cluster: {version: 3.4.23, layouts: [openshift], adopted: false, spec: {handoff: {mode: WaitForLegacy}, rollout: {bakeSeconds: 0}}}
faults:
- {at: 20, node: cp2, do: killEtcd}
- {at: 40, node: cp3, do: reboot}
changes:
- {at: 100, do: removeLegacy}
- {at: 300, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", handoff: {mode: WaitForLegacy}, rollout: {bakeSeconds: 0}}}}
expect: {reason: Complete, version: 3.5.30, minUp: 2, installs: {cp1: 2, cp2: 2, cp3: 2}}
