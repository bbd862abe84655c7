{{/* The objects come from deploy/, through the links in files/. The templates only lay the values over them. */}}

{{/* (list $ FILE): the file's objects, as a JSON array. */}}
{{- define "etcd-warden.objects" -}}
{{- $path := print "files/" (last .) -}}
{{- $objects := list -}}
{{- range regexSplit "(?m)^---$" ((first .).Files.Get $path) -1 -}}
  {{- $object := fromYaml . -}}
  {{- if $object.kind -}}
    {{- $objects = append $objects $object -}}
  {{- else if $object -}}
    {{- fail (printf "%s is not a Kubernetes manifest; the chart needs a checkout with symbolic links" $path) -}}
  {{- end -}}
{{- end -}}
{{- if not $objects -}}{{- fail (printf "%s is missing or empty" $path) -}}{{- end -}}
{{- toJson $objects -}}
{{- end -}}

{{/* (list $ NAME WORKLOAD): sets, in place, what the operator and the agent have in common. */}}
{{- define "etcd-warden.configure" -}}
{{- $values := (first .).Values -}}
{{- $name := index . 1 -}}
{{- $pod := (last .).spec.template.spec -}}
{{- $container := first $pod.containers -}}
{{- $own := get $values $name -}}
{{- $port := int (get $values.ports $name) -}}
{{- $probe := $container.livenessProbe.httpGet -}}

{{- /* A flag at its default is left out, so that moving here from deploy/ restarts no pod. */ -}}
{{- $args := $container.args -}}
{{- range list
  (list "port" $port (int $probe.port))
  (list "keeper-port" (int $values.ports.keeper) 2391)
  (list "api-server" $values.apiServer "https://127.0.0.1:6443")
  (list "log-level" $values.log.level "info")
  (list "log-format" $values.log.format "text") -}}
  {{- if ne (index . 1) (last .) -}}{{- $args = append $args (printf "--%s=%v" (first .) (index . 1)) -}}{{- end -}}
{{- end -}}

{{- $_ := set $container "args" $args -}}
{{- $_ = set $container "image" $values.image -}}
{{- $_ = set $container "imagePullPolicy" $values.imagePullPolicy -}}
{{- $_ = set $container "resources" ($own.resources | default dict) -}}
{{- $_ = set $probe "port" $port -}}
{{- $_ = set $pod "tolerations" ($own.tolerations | default list) -}}
{{- with $values.nodeSelector -}}{{- $_ = set $pod "nodeSelector" . -}}{{- end -}}
{{- with $values.imagePullSecrets -}}{{- $_ = set $pod "imagePullSecrets" . -}}{{- end -}}
{{- end -}}
