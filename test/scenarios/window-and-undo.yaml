# Outside the window, an undo and a fix go ahead.
cluster: {spec: {rollout: {bakeSeconds: 0}}}
changes:
- {do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}}
- {at: 60, do: {apply: {args: {snapshot-count: 5000}, window: {schedule: "0 12 * * *", duration: 1h}}}}
- {at: 70, do: undo}
faults: [{at: 150, do: breakManifest, node: cp2}]
expect: {reason: Complete, healthy: 3, installs: {cp1: 2, cp2: 3, cp3: 2}}
