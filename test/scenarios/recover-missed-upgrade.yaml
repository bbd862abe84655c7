# A node stays away while the recovered cluster moves to the next minor. It joins on that minor.
cluster: {version: 3.4.23, spec: {guard: {enabled: false}, rollout: {allowDowntime: true}}}
changes:
- {at: 20, do: {recover: {gone: [cp2, cp3]}}}
- {at: 100, do: resume}
- {at: 110, do: {apply: {image: "registry.k8s.io/etcd:3.5.30-0", guard: {enabled: false}, rollout: {bakeSeconds: 0, allowDowntime: true}}}}
faults:
- {node: cp2, for: 60, do: reboot}
- {node: cp3, for: 380, do: reboot}
expect: {reason: Complete, healthy: 3, version: 3.5.30}
