{{- if ne .Release.Namespace "etcd-warden" }}
{{- fail (printf "etcd-warden runs only in the namespace etcd-warden, not in %s; pass --namespace etcd-warden" .Release.Namespace) }}
{{- end }}

{{- $taken := dict }}
{{- range $name, $port := .Values.ports }}
{{- $number := toString (int $port) }}
{{- with get $taken $number }}
{{- fail (printf "ports.%s and ports.%s are both %s; they share the host's network, so they must differ" . $name $number) }}
{{- end }}
{{- $_ := set $taken $number $name }}
{{- end }}
