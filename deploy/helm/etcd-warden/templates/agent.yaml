{{- $agent := include "etcd-warden.objects" (list $ "agent.yaml") | fromJsonArray | first }}
{{- include "etcd-warden.configure" (list $ "agent" $agent) }}
{{- $container := first $agent.spec.template.spec.containers }}

{{- range $agent.spec.template.spec.volumes }}
{{- if and (eq .name "manifests") (ne .hostPath.path $.Values.manifestDir) }}
{{- $_ := set .hostPath "path" $.Values.manifestDir }}
{{- $_ = set $container "args" (append $container.args (print "--manifest-dir=" $.Values.manifestDir)) }}
{{- end }}
{{- end }}
{{- if .Values.noNetAdmin }}
{{- $_ := set $container "args" (append $container.args "--no-net-admin") }}
{{- end }}
{{- toYaml $agent }}
