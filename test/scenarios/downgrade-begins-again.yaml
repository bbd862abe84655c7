# The step is turned back after etcd has ended the downgrade. The spec has moved on, so the procedure has not failed.
cluster: {members: 1, version: 3.6.5, spec: {rollout: {allowDowntime: true}}}
changes:
- {at: 0, do: {apply: {image: "registry.k8s.io/etcd:3.5.32-0", rollout: {allowDowntime: true, minReadySeconds: 30}}}}
- {at: 1, do: {downgrade: 3.5.32}}
- {at: 30, do: {apply: {image: "registry.k8s.io/etcd:3.5.32-0", args: {snapshot-count: "20000"}, rollout: {allowDowntime: true}}}}
faults:
- {when: gating, at: 35, do: removeManifest}
expect: {reason: Complete, version: 3.5.32, procedure: every member runs etcd 3.5}
