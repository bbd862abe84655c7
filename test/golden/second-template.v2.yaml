# Written by etcd-warden. To change it, edit the EtcdCluster, or run `etcd-warden repair` on this node.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels:
    "component": "etcd"
    "team": "storage"
    "tier": "control-plane"
  annotations:
    "etcd-warden.io/restarted-at": "2026-01-01T00:00:00Z"
    "etcd-warden.io/stamp": "1ae36bdde4121b21"
    "etcd-warden.io/template-version": "2"
    "example.com/note": "no"
    "kubeadm.kubernetes.io/etcd.advertise-client-urls": "https://10.0.0.11:2379"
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
    image: "registry.example.com:5000/etcd:v3.6.14@sha256:0000000000000000000000000000000000000000000000000000000000000000"
    imagePullPolicy: Never
    command:
    - "etcd"
    - "--advertise-client-urls=https://127.0.0.1:2379,https://10.0.0.11:2379"
    - "--cert-file=/etc/kubernetes/pki/etcd/server.crt"
    - "--client-cert-auth=true"
    - "--cors=a: b"
    - "--data-dir=/var/lib/etcd"
    - "--feature-gates=InitialCorruptCheck=true"
    - "--initial-advertise-peer-urls=https://10.0.0.11:2380"
    - "--initial-cluster=four=https://10.0.0.11:2380"
    - "--initial-cluster-state=existing"
    - "--key-file=/etc/kubernetes/pki/etcd/server.key"
    - "--listen-client-urls=https://127.0.0.1:2379,https://10.0.0.11:2379"
    - "--listen-metrics-urls=http://10.0.0.11:2385"
    - "--listen-peer-urls=https://10.0.0.11:2380"
    - "--name=four"
    - "--peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt"
    - "--peer-client-cert-auth=true"
    - "--peer-key-file=/etc/kubernetes/pki/etcd/peer.key"
    - "--peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    - "--quota-backend-bytes=8589934592"
    - "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    env:
    - name: "LINES"
      value: "one\ntwo"
    - name: "MODE"
      value: "0755"
    - name: "RATIO"
      value: "1.10"
    - name: "REFERENCE"
      value: "$$(X)"
    - name: "SWITCH"
      value: "on"
    - name: "TEMPLATE"
      value: "{{x}}"
    - name: "WARDEN_STAMP"
      value: "1ae36bdde4121b21"
    resources:
      limits:
        "memory": "2Gi"
      requests:
        "cpu": "1"
        "memory": "1Gi"
    startupProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "10.0.0.11"
        port: 2385
      periodSeconds: 1
      timeoutSeconds: 15
      failureThreshold: 3600
    livenessProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "10.0.0.11"
        port: 2385
      periodSeconds: 10
      timeoutSeconds: 15
      failureThreshold: 8
    readinessProbe:
      exec:
        command:
        - "etcdctl"
        - "--endpoints=https://10.0.0.11:2379"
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
    - name: "crl"
      mountPath: "/crl"
      readOnly: true
  volumes:
  - name: "etcd-data"
    hostPath:
      path: "/var/lib/etcd"
      type: DirectoryOrCreate
  - name: "etcd-certs"
    hostPath:
      path: "/etc/kubernetes/pki/etcd"
      type: DirectoryOrCreate
  - name: "crl"
    hostPath:
      path: "/etc/crl"
      type: Directory
---
# Written by etcd-warden. To change it, edit the EtcdCluster, or run `etcd-warden repair` on this node.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels:
    "component": "etcd"
    "team": "storage"
    "tier": "control-plane"
  annotations:
    "etcd-warden.io/restarted-at": "2026-01-01T00:00:00Z"
    "etcd-warden.io/stamp": "d4fc2b216dbc8c83"
    "etcd-warden.io/template-version": "2"
    "example.com/note": "no"
    "kubeadm.kubernetes.io/etcd.advertise-client-urls": "https://etcd.example.com:2379"
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: 30
  securityContext:
    runAsUser: 70
    seLinuxOptions:
      type: "spc_t"
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: etcd
    image: "registry.example.com:5000/etcd:v3.6.14@sha256:0000000000000000000000000000000000000000000000000000000000000000"
    imagePullPolicy: Never
    command:
    - "etcd"
    - "--advertise-client-urls=https://etcd.example.com:2379"
    - "--cert-file=/etc/kubernetes/pki/etcd/server.crt"
    - "--client-cert-auth=true"
    - "--cors=a: b"
    - "--data-dir=/var/lib/etcd"
    - "--feature-gates=InitialCorruptCheck=true"
    - "--initial-advertise-peer-urls=https://etcd.example.com:2380"
    - "--initial-cluster=named=https://etcd.example.com:2380"
    - "--initial-cluster-state=existing"
    - "--key-file=/etc/kubernetes/pki/etcd/server.key"
    - "--listen-client-urls=https://0.0.0.0:2379"
    - "--listen-metrics-urls=http://0.0.0.0:2385"
    - "--listen-peer-urls=https://0.0.0.0:2380"
    - "--name=named"
    - "--peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt"
    - "--peer-client-cert-auth=true"
    - "--peer-key-file=/etc/kubernetes/pki/etcd/peer.key"
    - "--peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    - "--quota-backend-bytes=8589934592"
    - "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    env:
    - name: "LINES"
      value: "one\ntwo"
    - name: "MODE"
      value: "0755"
    - name: "RATIO"
      value: "1.10"
    - name: "REFERENCE"
      value: "$$(X)"
    - name: "SWITCH"
      value: "on"
    - name: "TEMPLATE"
      value: "{{x}}"
    - name: "WARDEN_STAMP"
      value: "d4fc2b216dbc8c83"
    resources:
      limits:
        "memory": "2Gi"
      requests:
        "cpu": "1"
        "memory": "1Gi"
    ports:
    - name: "client"
      containerPort: 2379
      protocol: TCP
    - name: "probe-port"
      containerPort: 2385
      protocol: TCP
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        add:
        - "SYS_NICE"
        drop:
        - "ALL"
    startupProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "127.0.0.1"
        port: 2385
      periodSeconds: 1
      timeoutSeconds: 15
      failureThreshold: 3600
    livenessProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "127.0.0.1"
        port: 2385
      periodSeconds: 10
      timeoutSeconds: 15
      failureThreshold: 8
    readinessProbe:
      exec:
        command:
        - "etcdctl"
        - "--endpoints=https://etcd.example.com:2379"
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
    - name: "crl"
      mountPath: "/crl"
      readOnly: true
  volumes:
  - name: "etcd-data"
    hostPath:
      path: "/var/lib/etcd"
      type: DirectoryOrCreate
  - name: "etcd-certs"
    hostPath:
      path: "/etc/kubernetes/pki/etcd"
      type: DirectoryOrCreate
  - name: "crl"
    hostPath:
      path: "/etc/crl"
      type: Directory
---
# Written by etcd-warden. To change it, edit the EtcdCluster, or run `etcd-warden repair` on this node.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels:
    "component": "etcd"
    "team": "storage"
    "tier": "control-plane"
  annotations:
    "etcd-warden.io/restarted-at": "2026-01-01T00:00:00Z"
    "etcd-warden.io/stamp": "8fda4026e2c773cd"
    "etcd-warden.io/template-version": "2"
    "example.com/note": "no"
    "kubeadm.kubernetes.io/etcd.advertise-client-urls": "https://[fd00::11]:2379"
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: 30
  securityContext:
    runAsGroup: 70
    runAsUser: 70
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: etcd
    image: "registry.example.com:5000/etcd:v3.6.14@sha256:0000000000000000000000000000000000000000000000000000000000000000"
    imagePullPolicy: Never
    command:
    - "etcd"
    - "--advertise-client-urls=https://[fd00::11]:2379"
    - "--cert-file=/etc/kubernetes/pki/etcd/server.crt"
    - "--client-cert-auth=true"
    - "--cors=a: b"
    - "--data-dir=/var/lib/etcd"
    - "--feature-gates=InitialCorruptCheck=true"
    - "--initial-advertise-peer-urls=https://[fd00::11]:2380"
    - "--initial-cluster=etcd3=https://[fd00::11]:2380"
    - "--initial-cluster-state=existing"
    - "--key-file=/etc/kubernetes/pki/etcd/server.key"
    - "--listen-client-urls=https://[::1]:2379,https://[fd00::11]:2379"
    - "--listen-metrics-urls=http://[fd00::11]:2385"
    - "--listen-peer-urls=https://[fd00::11]:2380"
    - "--name=etcd3"
    - "--peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt"
    - "--peer-client-cert-auth=true"
    - "--peer-key-file=/etc/kubernetes/pki/etcd/peer.key"
    - "--peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    - "--quota-backend-bytes=8589934592"
    - "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt"
    - "--wal-dir=/wal"
    env:
    - name: "LINES"
      value: "one\ntwo"
    - name: "MODE"
      value: "0755"
    - name: "RATIO"
      value: "1.10"
    - name: "REFERENCE"
      value: "$$(X)"
    - name: "SWITCH"
      value: "on"
    - name: "TEMPLATE"
      value: "{{x}}"
    - name: "WARDEN_STAMP"
      value: "8fda4026e2c773cd"
    resources:
      limits:
        "memory": "2Gi"
      requests:
        "cpu": "1"
        "memory": "1Gi"
    securityContext:
      privileged: true
    startupProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "fd00::11"
        port: 2385
      periodSeconds: 1
      timeoutSeconds: 15
      failureThreshold: 3600
    livenessProbe:
      httpGet:
        path: "/livez?exclude=serializable_read"
        host: "fd00::11"
        port: 2385
      periodSeconds: 10
      timeoutSeconds: 15
      failureThreshold: 8
    readinessProbe:
      exec:
        command:
        - "etcdctl"
        - "--endpoints=https://[fd00::11]:2379"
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
    - name: "etcd-wal"
      mountPath: "/wal"
    - name: "etcd-certs"
      mountPath: "/etc/kubernetes/pki/etcd"
    - name: "crl"
      mountPath: "/crl"
      readOnly: true
  volumes:
  - name: "etcd-data"
    hostPath:
      path: "/var/lib/etcd"
      type: DirectoryOrCreate
  - name: "etcd-wal"
    hostPath:
      path: "/wal"
      type: DirectoryOrCreate
  - name: "etcd-certs"
    hostPath:
      path: "/etc/kubernetes/pki/etcd"
      type: DirectoryOrCreate
  - name: "crl"
    hostPath:
      path: "/etc/crl"
      type: Directory
