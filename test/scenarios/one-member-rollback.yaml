# The only member crashes on a revision, and goes back with no API and a reboot on the way.
cluster: {members: 1, spec: {rollout: {allowDowntime: true}}}
faults:
- do: {badRevision: crashes}
- {when: undoing, for: 10, do: reboot}
expect: {reason: RevisionFailed, message: auth options, healthy: 1, installs: {cp1: 2}}
