# A revision that has failed is not tried on the next member once the first is gone.
cluster: {members: 5}
changes:
- {at: 130, node: cp2, do: memberRemove}
faults:
- do: {badRevision: crashes}
- {at: 60, node: cp2, do: loseNode}
expect: {reason: RevisionFailed, healthy: 4, installs: {cp2: 2, cp3: 0}}
