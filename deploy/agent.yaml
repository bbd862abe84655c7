apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: agent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: agent}
    spec:
      serviceAccountName: agent
      hostNetwork: true
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 10
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
      - {operator: Exists}
      containers:
      - name: agent
        image: localhost/etcd-warden:dev
        imagePullPolicy: IfNotPresent
        args: [agent]
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 2393, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 10m, memory: 24Mi}
        securityContext:
          runAsUser: 0
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          # Some installers give the manifest folder to another user.
          capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          seccompProfile: {type: RuntimeDefault}
          seLinuxOptions: {type: spc_t}
        volumeMounts:
        - {name: manifests, mountPath: /manifests}
        - {name: run, mountPath: /run/etcd-warden}
      volumes:
      - name: manifests
        hostPath: {path: /etc/kubernetes/manifests, type: Directory}
      - name: run
        hostPath: {path: /run/etcd-warden, type: DirectoryOrCreate}
