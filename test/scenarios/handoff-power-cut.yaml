# The power fails with one member handed over and two still on their legacy manifests.
cluster: {version: 3.4.23, layouts: [openshift], adopted: false, spec: {handoff: {mode: WaitForLegacy}, rollout: {bakeSeconds: 0}}}
changes:
- do: removeLegacy
faults:
- {at: 16, do: powerCut}
expect: {reason: Complete, healthy: 3, installs: {cp1: 1, cp2: 1, cp3: 1}}
