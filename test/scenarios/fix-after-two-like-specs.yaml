# The second spec renders the same manifests as the first, whose order is still open. Its failure is not the third's.
cluster: {spec: {rollout: {drain: true, bakeSeconds: 0}}}
changes:
- {at: 1, do: {apply: {args: {auth-token: CRASHES}, rollout: {drain: true, bakeSeconds: 0}}}}
- {at: 20, do: {apply: {image: "registry.k8s.io/etcd:3.5.16-0", args: {auth-token: CRASHES}, rollout: {drain: true, bakeSeconds: 0}}}}
- {at: 200, do: {apply: {args: {snapshot-count: 20000}, rollout: {drain: true, bakeSeconds: 0}}}}
faults:
- {node: cp2, for: 40, do: stuckTenant}
expect: {reason: Complete, installs: {cp1: 1, cp2: 3, cp3: 1}}
