apiVersion: v2
name: etcd-warden
description: An operator for the etcd static pods of a Kubernetes control plane
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
