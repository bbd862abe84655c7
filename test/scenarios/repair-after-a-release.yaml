# On a node without a keeper, a command starts one that stands in.
changes:
- do: {apply: {managed: false}}
- {at: 60, node: cp2, do: {repair: {}}}
faults:
- {at: 30, node: cp2, do: breakManifest}
expect: {reason: Released, healthy: 3}
