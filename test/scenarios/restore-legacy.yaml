# The original manifests roll back in behind the gate, and the cluster is then released.
cluster: {layouts: [openshift], spec: {image: "registry.k8s.io/etcd:3.5.30-0"}}
changes:
- do: restoreLegacy
expect: {reason: Released, version: 3.5.16, minUp: 2, installs: {cp1: 1, cp2: 1, cp3: 1}}
