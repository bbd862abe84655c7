# Going back to the originals is one change of version, behind one snapshot.
cluster: {spec: {image: "registry.k8s.io/etcd:3.5.30-0"}}
changes:
- do: restoreLegacy
expect: {reason: Released, version: 3.5.16}
