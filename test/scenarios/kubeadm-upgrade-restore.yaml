# A restore goes back to the last good patch release, and kubeadm's is no longer held.
cluster: {members: 1, spec: {image: "registry.k8s.io/etcd:3.5.16-0", rollout: {allowDowntime: true}}}
faults:
- {at: 20, node: cp1, for: 150, do: kubeadmUpgrade}
changes:
- do: backupSave
- {at: 100, node: cp1, do: {restore: {}}}
- {at: 200, do: resume}
expect: {reason: Complete, version: 3.5.16}
