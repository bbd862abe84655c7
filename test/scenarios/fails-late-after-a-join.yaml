# A node that got the revision after the rollout had ended goes back with the others.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
changes:
- {at: 30, do: kubeadmJoin}
faults:
- do: {badRevision: failsLateOnOne}
expect: {reason: RevisionFailed, healthy: 4}
