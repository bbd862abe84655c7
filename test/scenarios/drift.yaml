# An edited, a broken and a missing manifest are each put back.
faults:
- {node: cp2, do: editManifest}
- {at: 120, node: cp3, do: breakManifest}
- {at: 240, node: cp2, do: removeManifest}
expect: {reason: Complete, healthy: 3, installs: {cp1: 0, cp2: 2, cp3: 1}}
