{{- range $file, $options := dict "service-monitors.yaml" .Values.serviceMonitors "rules.yaml" .Values.prometheusRule }}
{{- range include "etcd-warden.objects" (list $ $file) | fromJsonArray }}
{{- if and $options.enabled (or (ne .metadata.name "etcd") $options.etcd) }}
{{- $_ := mergeOverwrite .metadata.labels ($options.labels | default dict) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: etcd-warden-dashboard
  namespace: etcd-warden
  labels: {{ merge (dict "app.kubernetes.io/name" "etcd-warden") (.Values.dashboard.labels | default dict) | toJson }}
data:
  etcd-warden.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
