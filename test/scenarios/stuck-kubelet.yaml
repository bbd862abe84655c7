# A kubelet that probes but does not act has its etcd ended for it, and is restarted.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
faults:
- {when: claimed, do: stuckKubelet, for: 900}
expect: {reason: Complete, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
