changes:
- {do: memberMove, node: cp2}
- {do: cancel, when: gating}
expect: {reason: Complete, procedure: called off, moved: [], minUp: 2, installs: {cp2: 2}}
