# An order to fix a member that was only slow gives the step back, and nothing is rolled back.
cluster: {spec: {rollout: {hitless: false}}}
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0, hitless: false}}}
- {at: 40, do: {apply: {args: {snapshot-count: 7000}, rollout: {bakeSeconds: 0, hitless: false}}}}
faults:
- {at: 41, when: waiting, for: 20, do: crashKeeper}
expect: {reason: Complete, installs: {cp2: 2}}
