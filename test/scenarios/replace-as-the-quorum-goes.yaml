# The quorum is lost just after the removal, so no member list shows it. The node carries on, and blames no revision.
changes:
- do: {apply: {args: {snapshot-count: 5000}, rollout: {bakeSeconds: 0}}}
- {at: 100, node: cp3, do: memberReplaceLocal}
faults:
- {at: 102, do: {crashAfterWrite: 1}}
- {at: 103, node: cp2, do: reboot, for: 60}
expect: {reason: Complete, healthy: 3, setAside: {cp3: 1}, installs: {cp1: 1, cp2: 1}}
