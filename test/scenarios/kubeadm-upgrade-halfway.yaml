# kubeadm has moved one member only, and the status says how to go on.
faults:
- {node: cp2, for: 70, do: kubeadmUpgrade}
expect: {reason: KubeadmHalfway, healthy: 3, installs: {cp1: 0, cp2: 0, cp3: 0}}
