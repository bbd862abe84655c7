# A legacy member that has been removed may run on. No other may go meanwhile, though the leader changes.
cluster: {layouts: [openshift], adopted: false, spec: {handoff: {mode: WaitForLegacy}, rollout: {bakeSeconds: 0}}}
changes:
- {at: 15, do: removeLegacy}
faults:
- {at: 10, node: cp2, do: stuckKubelet, for: 120}
- {at: 40, node: cp2, do: leaderChange}
expect: {reason: Complete, minUp: 2}
