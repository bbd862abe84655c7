# cp2's slow disk has kept its keeper from noting the others. Its own member says where to look for the restore.
cluster: {adopted: false}
faults:
- {node: cp2, for: 12, do: slowDisk}
- {at: 5, node: cp1, for: 60, do: reboot}
- {at: 5, node: cp2, for: 60, do: reboot}
changes:
- {at: 10, node: cp3, do: {recover: {gone: [cp1, cp2]}}}
- {at: 200, do: resume}
expect: {reason: Complete, healthy: 3, setAside: {cp2: 1}}
