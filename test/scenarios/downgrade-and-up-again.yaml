# To 3.5, which says nothing of its data's version, and straight up again.
cluster: {version: 3.6.11, spec: {rollout: {bakeSeconds: 0}}}
changes:
- {at: 0, do: {downgrade: 3.5.32}}
- {at: 100, do: undo}
expect: {reason: Complete, version: 3.6.11, minUp: 2, installs: {cp1: 2, cp2: 2, cp3: 2}}
