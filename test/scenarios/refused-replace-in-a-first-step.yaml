# A replacement cuts the first step short and is refused. That step is undone, and its manifest never adopted.
cluster: {adopted: false, spec: {args: {auth-token: UNUSABLE}}}
changes:
- {at: 20, node: cp2, do: memberReplaceLocal}
faults:
- {at: 18, node: cp3, for: 60, do: reboot}
expect: {reason: RevisionFailed, healthy: 3}
