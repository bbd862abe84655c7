# kubeadm's newer image is held, and not answered with a downgrade, until the spec has it too.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.16-0"}}
faults:
- {node: cp2, for: 70, do: kubeadmUpgrade}
changes:
- {at: 200, do: {apply: {image: "registry.k8s.io/etcd:3.5.17-0", rollout: {bakeSeconds: 0}}}}
expect: {reason: Complete, version: 3.5.17, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
