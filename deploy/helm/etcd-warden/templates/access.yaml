{{- range $file := list "rbac.yaml" "policy.yaml" }}
{{- range include "etcd-warden.objects" (list $ $file) | fromJsonArray }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
