# With two members left, going back needs allowDowntime, which reaches the step that is under way.
changes:
- {at: 80, node: cp3, do: memberRemove}
- {at: 450, do: {apply: {args: {auth-token: UNUSABLE}, rollout: {allowDowntime: true}}}}
faults:
- do: {badRevision: unusable}
- {at: 20, node: cp3, do: loseNode}
expect: {reason: RevisionFailed, healthy: 2, installs: {cp2: 2}}
