# The last report says that the legacy member runs, but its standby has taken over since.
cluster:
  {members: 1, layouts: [openshift], adopted: false, spec: {handoff: {mode: WaitForLegacy}, rollout: {allowDowntime: true}}}
changes:
- {at: 10, do: removeLegacy}
- {at: 25, do: restoreLegacy}
expect: {reason: Released, healthy: 1}
