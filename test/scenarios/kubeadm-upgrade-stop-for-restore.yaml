# The stop comes before the keeper has looked at kubeadm's manifest, whose newer image is kept all the same.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.16-0"}}
faults:
- {at: 20, node: cp2, for: 10, do: kubeadmUpgrade}
changes:
- {at: 20, node: cp2, do: stopForRestore}
- {at: 100, node: cp2, do: memberStart}
expect: {reason: NewerImageHeld, healthy: 3}
