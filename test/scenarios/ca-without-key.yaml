faults: [{do: loseCaKey, node: cp2}]
changes: [{at: 70, do: rotateCa}]
expect: {procedure: "cp2: the key of the CA is not on the node", cas: 1, installs: {cp1: 0, cp2: 0, cp3: 0}}
