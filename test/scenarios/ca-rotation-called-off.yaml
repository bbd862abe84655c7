changes:
- {do: rotateCa}
- {do: cancel, when: gating}
expect: {reason: Complete, procedure: called off, cas: 1, rotated: false, minUp: 2}
