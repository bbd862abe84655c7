# kubeadm's newer image is held, as after any other step, though the first step was undone.
cluster: {adopted: false, spec: {image: "registry.k8s.io/etcd:3.5.16-0", args: {auth-token: CRASHES}}}
changes:
- {at: 200, do: {apply: {image: "registry.k8s.io/etcd:3.5.16-0"}}}
faults:
- {at: 100, node: cp2, for: 10, do: kubeadmUpgrade}
expect: {reason: NewerImageHeld, healthy: 3}
