# A node dies as the one learner. The next to rejoin removes it, and it starts over when it is back.
changes:
- {at: 10, do: {recover: {gone: [cp2, cp3]}}}
faults:
- {node: cp2, for: 60, do: reboot}
- {node: cp3, for: 60, do: reboot}
- {when: learning, for: 200, do: reboot}
expect: {reason: Restored, healthy: 3, restores: 1}
