# The legacy manifest comes back for a while. It is reported, and the member is left alone.
cluster: {layouts: [openshift]}
faults:
- {node: cp2, for: 60, do: legacyReturns}
expect: {reason: Complete, minUp: 3, installs: {cp2: 0}}
