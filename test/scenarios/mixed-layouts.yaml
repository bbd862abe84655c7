# kubeadm's manifest has the name of ours, so it is taken over once the other two have been handed over.
cluster: {layouts: [kubeadm, openshift, service], adopted: false, spec: {handoff: {mode: WaitForLegacy}}}
changes:
- do: removeLegacy
- {at: 120, do: {apply: {rollout: {bakeSeconds: 0}}}}
expect: {reason: Complete, healthy: 3, minUp: 2}
