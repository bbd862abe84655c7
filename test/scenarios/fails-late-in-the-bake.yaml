# Load comes during the bake, so the revision reaches one member.
faults:
- {at: 50, do: {badRevision: failsLate}}
expect: {reason: RevisionFailed, message: "code 137", minUp: 2, installs: {cp1: 0, cp2: 2, cp3: 0}}
