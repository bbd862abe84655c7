# The kubelet stops just after the undo has written its manifest. The undo keeps its claim past its deadline.
cluster: {spec: {rollout: {hitless: false, deadlineSeconds: 90}}}
changes:
- do: {apply: {args: {auth-token: UNUSABLE}, rollout: {hitless: false, deadlineSeconds: 90}}}
faults:
- {when: gatingTheUndo, for: 150, do: stopKubelet}
expect: {reason: RevisionFailed, message: the member is back on its last good manifest, minUp: 2}
