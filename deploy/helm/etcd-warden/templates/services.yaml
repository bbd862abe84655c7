{{- $ports := dict "operator" .Values.ports.operator "keeper" .Values.ports.keeper "etcd" .Values.ports.etcdMetrics }}
{{- range include "etcd-warden.objects" (list $ "services.yaml") | fromJsonArray }}
{{- $_ := set (first .spec.ports) "port" (int (get $ports .metadata.name)) }}
---
{{ toYaml . }}
{{- end }}
