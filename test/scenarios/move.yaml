# The leader goes to another address.
changes: [{do: memberMove, node: cp1}]
expect: {reason: Complete, procedure: has moved, moved: [cp1], minUp: 2, installs: {cp1: 2, cp2: 0, cp3: 0}}
