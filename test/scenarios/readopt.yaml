# What is edited by hand after a release is no drift: it becomes the base when the cluster is adopted again.
changes:
- do: {apply: {managed: false}}
- {at: 120, do: {apply: {}}}
faults:
- {at: 20, node: cp2, do: editManifest}
expect: {reason: Complete, minUp: 2, installs: {cp1: 0, cp3: 0}}
