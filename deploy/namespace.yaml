apiVersion: v1
kind: Namespace
metadata:
  name: etcd-warden
  labels:
    app.kubernetes.io/name: etcd-warden
    # The pods use the host's network and files.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
