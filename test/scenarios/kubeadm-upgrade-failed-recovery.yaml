# A recovery that fails for want of data leaves the member stopped, and its newer image is not forgotten.
cluster: {members: 1, spec: {image: "registry.k8s.io/etcd:3.5.16-0", rollout: {allowDowntime: true}}}
faults:
- {at: 20, node: cp1, for: 60, do: kubeadmUpgrade}
- {at: 55, node: cp1, for: 30, do: lostDisk}
changes:
- {at: 53, node: cp1, do: {recover: {}}}
- {at: 200, node: cp1, do: memberStart}
expect: {reason: NewerImageHeld, healthy: 1}
