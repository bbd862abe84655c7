# The owner may just have acted on the status, so its permission goes to another node only after a gap.
cluster: {layouts: [openshift], adopted: false, spec: {handoff: {mode: WaitForLegacy}}}
faults:
- {at: 20, node: cp2, do: leaderChange}
expect: {reason: AwaitingLegacy, message: "cp1: this node may go next"}
