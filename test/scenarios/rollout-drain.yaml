# On each node: cordon, evictions, manifest, gate, uncordon.
cluster: {spec: {rollout: {drain: true}}}
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {drain: true}}}
expect: {reason: Complete, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
