# docs/security.md gives the reason for each rule.
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: etcd-warden}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: agent, namespace: etcd-warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: etcd-warden-operator}
rules:
- {apiGroups: [etcd-warden.io], resources: [etcdclusters], verbs: [list, watch]}
- {apiGroups: [etcd-warden.io], resources: [etcdclusters/status], verbs: [update]}
- {apiGroups: [etcd-warden.io], resources: [etcdmembers], verbs: [list, watch, create, update, delete]}
- {apiGroups: [etcd-warden.io], resources: [etcdtasks], verbs: [list, watch, create, delete]}
- {apiGroups: [etcd-warden.io], resources: [etcdtasks/status], verbs: [update]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
# Only rollout.drain needs these three.
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: etcd-warden-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: etcd-warden-operator}
subjects:
- {kind: ServiceAccount, name: operator, namespace: etcd-warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator, namespace: etcd-warden}
rules:
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch, create, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [etcd-warden-operator], verbs: [get, update]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator, namespace: etcd-warden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects:
- {kind: ServiceAccount, name: operator, namespace: etcd-warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: etcd-warden-agent}
rules:
- {apiGroups: [etcd-warden.io], resources: [etcdmembers], verbs: [list, watch]}
- {apiGroups: [etcd-warden.io], resources: [etcdmembers/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: etcd-warden-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: etcd-warden-agent}
subjects:
- {kind: ServiceAccount, name: agent, namespace: etcd-warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: agent, namespace: etcd-warden}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: agent, namespace: etcd-warden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: agent}
subjects:
- {kind: ServiceAccount, name: agent, namespace: etcd-warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: etcd-warden-api-servers, namespace: default}
rules:
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: etcd-warden-api-servers, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: etcd-warden-api-servers}
subjects:
- {kind: ServiceAccount, name: operator, namespace: etcd-warden}
- {kind: ServiceAccount, name: agent, namespace: etcd-warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: etcd-warden-kubeadm-config, namespace: kube-system}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config], verbs: [list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: etcd-warden-kubeadm-config, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: etcd-warden-kubeadm-config}
subjects:
- {kind: ServiceAccount, name: operator, namespace: etcd-warden}
---
# Events about a cluster-scoped object live in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: etcd-warden-events, namespace: default}
rules:
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: etcd-warden-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: etcd-warden-events}
subjects:
- {kind: ServiceAccount, name: operator, namespace: etcd-warden}
