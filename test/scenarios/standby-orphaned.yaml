# A keeper that has lost its journal must not take its own standby for the member that systemd still runs.
cluster: {layouts: [service], adopted: false, spec: {handoff: {mode: WaitForLegacy}}}
faults:
- {at: 20, node: cp2, do: tornJournal}
expect: {reason: NodeBlocked, message: cp2, minUp: 3}
