# A failed return to the original manifest says nothing of the spec's revision, so no member goes back from that.
cluster: {adopted: false, spec: {rollout: {minReadySeconds: 20, bakeSeconds: 0}}}
changes:
- {at: 10, do: restoreLegacy}
faults:
- {at: 50, when: gating, do: killEtcd}
expect: {reason: Complete, installs: {cp1: 1, cp2: 3, cp3: 1}}
