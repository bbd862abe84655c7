# Three new members, for `etcd-warden render -f examples/cluster.yaml --bootstrap`.
apiVersion: etcd-warden.io/v1alpha1
kind: EtcdCluster
metadata:
  name: cluster
spec:
  image: registry.k8s.io/etcd:3.6.5-0
  templateVersion: 2
  args:
    quota-backend-bytes: 8Gi
  nodes:
  - name: cp1
    address: 10.77.0.11
  - name: cp2
    address: 10.77.0.12
  - name: cp3
    address: 10.77.0.13
