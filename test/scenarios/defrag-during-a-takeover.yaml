# A legacy member that has been removed may stop at any moment, so no other member is defragmented meanwhile.
cluster: {layouts: [openshift], adopted: false, spec: {handoff: {mode: WaitForLegacy}, rollout: {bakeSeconds: 0}}}
changes:
- {at: 15, do: removeLegacy}
- {at: 40, do: defragAll}
faults:
- {at: 10, node: cp2, do: stuckKubelet, for: 120}
expect: {reason: Complete, minUp: 2}
