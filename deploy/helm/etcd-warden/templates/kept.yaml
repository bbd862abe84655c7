{{- /*
Helm never upgrades what is in crds/, so the CRDs are templates. They and the namespace outlive the release: deleting
them would delete the EtcdCluster, its revisions, the guards and the user's Secrets.
*/}}
{{- range $file := list "namespace.yaml" "crds.yaml" }}
{{- range include "etcd-warden.objects" (list $ $file) | fromJsonArray }}
---
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
