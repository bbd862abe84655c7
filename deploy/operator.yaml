apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
    spec:
      serviceAccountName: operator
      hostNetwork: true
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 10
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: CriticalAddonsOnly, operator: Exists}
      # A node without a working CNI is NotReady, and the operator needs none.
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {app.kubernetes.io/name: etcd-warden, app.kubernetes.io/component: operator}
      containers:
      - name: operator
        image: localhost/etcd-warden:dev
        imagePullPolicy: IfNotPresent
        args: [operator]
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 2392, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          runAsGroup: 65532
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
