# cp2's kubelet may act on the new manifest at any moment, so a command on cp3 must wait though cp2 still serves.
cluster: {spec: {rollout: {hitless: false, deadlineSeconds: 90}}}
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {hitless: false, deadlineSeconds: 90}}}
- {when: undoing, node: cp3, do: {repair: {snapshot-count: 7000}}}
faults:
- {when: gating, for: 150, do: stopKubelet}
expect: {reason: RevisionFailed, minUp: 2}
