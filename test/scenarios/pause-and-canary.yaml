# A pause lets the step finish. A canary count stops the rollout again.
changes:
- do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", rollout: {bakeSeconds: 0, canary: 2}}}
- {when: gating, do: pause}
- {at: 60, do: resume}
expect: {reason: CanaryReached, installs: {cp1: 0, cp2: 1, cp3: 1}}
