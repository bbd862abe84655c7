# Written by etcd-warden. To change it, edit the EtcdCluster, or run `etcd-warden repair` on this node.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels:
    "component": "etcd"
    "tier": "control-plane"
  annotations:
    "etcd-warden.io/stamp": "b62fcb589350349a"
    "kubeadm.kubernetes.io/etcd.advertise-client-urls": "https://127.0.0.1:2379,https://192.0.2.11:2379,https://cp1.example.com:2379"
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: 30
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: etcd
    image: "registry.k8s.io/etcd:3.6.5-0"
    imagePullPolicy: IfNotPresent
    command:
    - "etcd"
    - "--advertise-client-urls=https://127.0.0.1:2379,https://192.0.2.11:2379,https://cp1.example.com:2379"
    - "--cert-file=/etc/kubernetes/pki/etcd/server.crt"
    - "--client-cert-auth=true"
    - "--data-dir=/var/lib/etcd"
    - "--feature-gates=InitialCorruptCheck=true"
    - "--initial-advertise-peer-urls=https://192.0.2.11:2380"
    - "--initial-cluster=cp1=https://192.0.2.11:2380"
    - "--initial-cluster-state=existing"
    - "--key-file=/etc/kubernetes/pki/etcd/server.key"
    - "--listen-client-urls=https://127.0.0.1:2379,https://192.0.2.11:2379"
    - "--listen-metrics-urls=http://127.0.0.1:2381"
    - "--listen-peer-urls=https://192.0.2.11:2380"
    - "--name=cp1"
    - "--peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt"
    - "--peer-client-cert-auth=true"
    - "--peer-key-file=/etc/kubernetes/pki/etcd/peer.key"
    - "--peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    - "--snapshot-count=10000"
    - "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    - "--watch-progress-notify-interval=5s"
    env:
    - name: "WARDEN_STAMP"
      value: "b62fcb589350349a"
    resources:
      requests:
        "cpu": "100m"
        "memory": "100Mi"
    startupProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "127.0.0.1"
        port: 2381
      periodSeconds: 1
      timeoutSeconds: 15
      failureThreshold: 3600
    livenessProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "127.0.0.1"
        port: 2381
      periodSeconds: 10
      timeoutSeconds: 15
      failureThreshold: 8
    readinessProbe:
      exec:
        command:
        - "etcdctl"
        - "--endpoints=https://192.0.2.11:2379"
        - "--cacert=/etc/kubernetes/pki/etcd/ca.crt"
        - "--cert=/etc/kubernetes/pki/etcd/peer.crt"
        - "--key=/etc/kubernetes/pki/etcd/peer.key"
        - "endpoint"
        - "health"
      periodSeconds: 5
      timeoutSeconds: 15
      failureThreshold: 3
    volumeMounts:
    - name: "etcd-data"
      mountPath: "/var/lib/etcd"
    - name: "etcd-certs"
      mountPath: "/etc/kubernetes/pki/etcd"
  volumes:
  - name: "etcd-data"
    hostPath:
      path: "/var/lib/etcd"
      type: DirectoryOrCreate
  - name: "etcd-certs"
    hostPath:
      path: "/etc/kubernetes/pki/etcd"
      type: DirectoryOrCreate
