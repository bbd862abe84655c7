# With no image in the spec, kubeadm's is followed. No member gets our manifest back until kubeadm has moved the last.
faults:
- {node: cp1, for: 70, do: kubeadmUpgrade}
- {at: 150, node: cp2, for: 70, do: kubeadmUpgrade}
- {at: 230, node: cp3, for: 70, do: kubeadmUpgrade}
expect: {reason: Complete, version: 3.5.17, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
