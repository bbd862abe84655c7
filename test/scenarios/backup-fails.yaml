# The snapshot before an upgrade fails, and no member is touched until a later try has worked.
changes:
- {at: 1, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}}
faults:
- {for: 100, do: failingBackups}
expect: {reason: Complete, version: 3.5.30, installs: {cp1: 1, cp2: 1, cp3: 1}}
