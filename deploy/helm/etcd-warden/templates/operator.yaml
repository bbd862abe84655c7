{{- $operator := include "etcd-warden.objects" (list $ "operator.yaml") | fromJsonArray | first }}
{{- include "etcd-warden.configure" (list $ "operator" $operator) }}
{{- $container := first $operator.spec.template.spec.containers }}

{{- /* The operator must expect an agent on exactly the nodes that get one. */}}
{{- $terms := list }}
{{- range $label, $value := .Values.nodeSelector }}
{{- $terms = append $terms (printf "%s=%s" $label $value) }}
{{- end }}
{{- with $terms }}
{{- $_ := set $container "args" (append $container.args (print "--node-selector=" (join "," .))) }}
{{- end }}
{{- toYaml $operator }}
