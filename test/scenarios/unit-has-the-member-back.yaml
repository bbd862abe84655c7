# The unit is back and our manifest is gone. No order waits for that, and once the unit is disabled, ours returns.
cluster: {layouts: [service], adopted: false, spec: {handoff: {mode: WaitForLegacy}, rollout: {drain: true}}}
changes:
- do: removeLegacy
faults:
- {at: 400, node: cp2, for: 30, do: legacyReturns}
- {at: 410, node: cp2, do: removeManifest}
expect: {reason: NodeBlocked, message: "is back", healthy: 3}
