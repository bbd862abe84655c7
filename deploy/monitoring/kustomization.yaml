# Needs the Prometheus Operator's CRDs. argocd-cm.yaml is a patch for Argo CD's own ConfigMap, and is not listed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- service-monitors.yaml
- rules.yaml
configMapGenerator:
- name: etcd-warden-dashboard
  namespace: etcd-warden
  files: [etcd-warden.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {app.kubernetes.io/name: etcd-warden, grafana_dashboard: "1"}
