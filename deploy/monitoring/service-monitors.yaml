apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: operator
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
  endpoints:
  - port: metrics
    relabelings:
    - {action: replace, targetLabel: job, replacement: etcd-warden-operator}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: keeper
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: keeper}
  endpoints:
  - port: metrics
    # A keeper names its node itself. The target's label is for `up`.
    honorLabels: true
    relabelings:
    - {action: replace, targetLabel: job, replacement: etcd-warden-keeper}
    - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: etcd
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: etcd}
  endpoints:
  - port: metrics
    relabelings:
    - {action: replace, targetLabel: job, replacement: etcd}
    - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
