# For Prometheus. Members that are not Ready are the ones worth scraping most.
apiVersion: v1
kind: Service
metadata:
  name: operator
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
  ports:
  - {name: metrics, port: 2392}
---
apiVersion: v1
kind: Service
metadata:
  name: keeper
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: keeper}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  # A keeper's mirror pod comes late. Its agent has the same address.
  selector: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: agent}
  ports:
  - {name: metrics, port: 2391}
---
# It answers once the EtcdCluster has `metrics: {listen: Node}`.
apiVersion: v1
kind: Service
metadata:
  name: etcd
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: etcd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: agent}
  ports:
  - {name: metrics, port: 2381}
