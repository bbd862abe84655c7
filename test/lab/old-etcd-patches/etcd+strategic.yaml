# Before 3.4.29, etcd answers /livez and /readyz with 404, and the kubelet would kill it after four minutes.
spec:
  containers:
    - name: etcd
      livenessProbe: {httpGet: {path: /health}}
      readinessProbe: {httpGet: {path: /health}}
      startupProbe: {httpGet: {path: /health}}
