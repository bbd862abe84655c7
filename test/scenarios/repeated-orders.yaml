# Old orders keep arriving after newer ones have been carried out.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0}}}
- {at: 12, do: {apply: {image: "registry.k8s.io/etcd:3.5.32-0", rollout: {bakeSeconds: 0}}}}
faults:
- {for: 200, do: repeatedEvents}
expect: {reason: Complete, version: 3.5.32}
