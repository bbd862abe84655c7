# `repair` keeps to the newer image that kubeadm left, so it is neither refused nor a downgrade.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.16-0"}}
faults:
- {node: cp2, for: 70, do: kubeadmUpgrade}
- {at: 100, node: cp2, do: breakManifest}
changes:
- {at: 200, node: cp2, do: {repair: {}}}
expect: {reason: NewerImageHeld, healthy: 3, installs: {cp2: 1}}
