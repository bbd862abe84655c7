# No manifest would have run, so the member that has the revision already keeps it.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
changes:
- do: {apply: {args: {snapshot-count: "5000"}, rollout: {bakeSeconds: 0}}}
faults:
- {at: 11, when: gating, for: 20, do: lostDisk}
expect: {reason: RevisionFailed, healthy: 3, installs: {cp2: 1}}
