# RBAC cannot tie a DaemonSet's pod to one object, but its token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: etcd-warden-agent}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [etcd-warden.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
  matchConditions:
  - name: agent
    expression: request.userInfo.username == 'system:serviceaccount:etcd-warden:agent'
  validations:
  - expression: >-
      request.resource.resource == 'etcdmembers' && request.?subResource.orValue('') == 'status' &&
      request.userInfo.?extra['authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
    message: an agent may write only its own node's report
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: etcd-warden-agent}
spec:
  policyName: etcd-warden-agent
  validationActions: [Deny]
