# etcd dies once under `member start`. The hold ends, and the newer image stays.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.16-0"}}
faults:
- {node: cp2, for: 70, do: kubeadmUpgrade}
- {at: 132, node: cp2, do: killEtcd}
changes:
- {at: 100, node: cp2, do: memberStop}
- {at: 130, node: cp2, do: memberStart}
expect: {reason: NewerImageHeld, healthy: 3}
