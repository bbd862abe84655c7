# The image of etcd-warden itself. Keepers and guards use the one that the agent has brought to the node.
image: localhost/etcd-warden:dev
imagePullPolicy: IfNotPresent
# Secrets in the namespace etcd-warden: [{name: registry}]
imagePullSecrets: []

# The labels of the nodes that run etcd, where the operator and the agents run too.
# Empty means node-role.kubernetes.io/control-plane.
nodeSelector: {}
# The kubelet's staticPodPath.
manifestDir: /etc/kubernetes/manifests
# The API server to try first.
apiServer: https://127.0.0.1:6443
# Run the keepers without NET_ADMIN, and so without the detour.
noNetAdmin: false

# All are on the host's network, so they must differ.
ports:
  keeper: 2391
  operator: 2392
  agent: 2393
  # Only for the Service: keep it equal to the EtcdCluster's metrics.port.
  etcdMetrics: 2381

log:
  # error, warn, info or debug
  level: info
  # text or json
  format: text

operator:
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}

agent:
  resources:
    requests: {cpu: 10m, memory: 24Mi}
  tolerations:
  - {operator: Exists}

# These two need the Prometheus Operator's CRDs. The labels are for its selectors.
serviceMonitors:
  enabled: false
  # etcd's own metrics, which answer once the EtcdCluster has `metrics: {listen: Node}`.
  etcd: true
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
