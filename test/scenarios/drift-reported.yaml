# Under driftPolicy Report an edit stays.
cluster: {spec: {driftPolicy: Report}}
faults:
- {node: cp2, do: editManifest}
expect: {reason: Drifted, installs: {cp2: 0}}
