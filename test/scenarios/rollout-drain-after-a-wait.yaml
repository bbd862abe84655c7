# A drain's time begins with its first eviction, however long the guard was waited for.
cluster: {spec: {rollout: {drain: true, drainTimeoutSeconds: 100, bakeSeconds: 0}}}
changes:
- {at: 1, do: restart}
faults:
- {do: {refusedWrites: guards}, for: 200}
expect: {reason: Complete, installs: {cp1: 1, cp2: 1, cp3: 1}}
