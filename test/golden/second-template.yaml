apiVersion: etcd-warden.io/v1alpha1
kind: EtcdCluster
metadata:
  name: cluster
  annotations: {etcd-warden.io/restarted-at: "2026-01-01T00:00:00Z"}
spec:
  image: registry.example.com:5000/etcd:v3.6.14@sha256:0000000000000000000000000000000000000000000000000000000000000000
  imagePullPolicy: Never
  args: {experimental-initial-corrupt-check: true, quota-backend-bytes: 8Gi, cors: "a: b"}
  env: {SWITCH: on, MODE: 0755, RATIO: 1.10, TEMPLATE: "{{x}}", REFERENCE: $(X), LINES: "one\ntwo"}
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}
  extraVolumes: [{name: crl, hostPath: /etc/crl, mountPath: /crl, readOnly: true, pathType: Directory}]
  podLabels: {team: storage}
  podAnnotations: {example.com/note: "no"}
  metrics: {listen: Node, port: 2385}
  templateVersion: 2
  nodes:
  - name: four
    address: 10.0.0.11
    args: {advertise-client-urls: "https://127.0.0.1:2379,https://10.0.0.11:2379"}
  - name: named
    address: etcd.example.com
    base:
      ports: {client: 2379, probe-port: 2381, unused: 9}
      user: {uid: 70, seLinuxType: spc_t, allowPrivilegeEscalation: false, capabilities: {add: [SYS_NICE], drop: [ALL]}}
  - name: six
    address: fd00::11
    base: {name: etcd3, walDir: /wal, user: {uid: 70, gid: 70, privileged: true}}
