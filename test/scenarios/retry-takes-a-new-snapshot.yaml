# An upgrade that was undone begins anew, behind a snapshot of its own.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}
faults:
- {when: retiring, for: 0, do: noSpace}
- {at: 400, node: cp2, for: 3, do: tornJournal}
expect: {version: 3.5.16}
