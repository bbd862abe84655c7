changes:
- {do: rotateCa}
- {do: dropOldCa, at: 1}
expect: {reason: Complete, cas: 1, rotated: true, minUp: 2, installs: {cp1: 2, cp2: 2, cp3: 2}}
