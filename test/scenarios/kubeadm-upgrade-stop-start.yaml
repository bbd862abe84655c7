# `member start` puts back the newer image that kubeadm left, and the operator goes on holding for it.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.16-0"}}
faults:
- {node: cp2, for: 70, do: kubeadmUpgrade}
changes:
- {at: 100, node: cp2, do: memberStop}
- {at: 130, node: cp2, do: memberStart}
expect: {reason: NewerImageHeld, healthy: 3, installs: {cp2: 1}}
