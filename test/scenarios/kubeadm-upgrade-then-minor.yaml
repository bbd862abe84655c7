# Past the point of no return, `member start` no longer goes back to kubeadm's image.
cluster: {members: 1, version: 3.4.23, spec: {image: "registry.k8s.io/etcd:3.4.23-0", rollout: {allowDowntime: true}}}
faults:
- {node: cp1, for: 20, do: kubeadmUpgrade}
changes:
- {at: 100, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", args: {auth-token: NEVER_SERVES}, rollout: {allowDowntime: true}}}}
- {at: 150, when: gating, do: memberStop}
- {at: 260, do: memberStart}
expect: {version: 3.5.30}
