# Adopts a running cluster's etcd as it is, with one gated restart a member.
apiVersion: etcd-warden.io/v1alpha1
kind: EtcdCluster
metadata:
  name: cluster
spec: {}
