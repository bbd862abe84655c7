# RBAC cannot tie a DaemonSet's pod to one object, but its token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: etcd-warden-agent}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [etcd-warden.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
    - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: ["*"], resources: [leases]}
  matchConditions:
  - name: agent
    expression: request.userInfo.username == 'system:serviceaccount:etcd-warden:agent'
  variables:
  - name: nodes
    expression: request.userInfo.?extra['authentication.kubernetes.io/node-name'].orValue([])
  validations:
  - expression: >-
      request.resource.resource == 'leases' ? variables.nodes.map(node, 'agent-' + node) == [request.name] :
      request.resource.resource == 'etcdmembers' && request.?subResource.orValue('') == 'status' &&
      variables.nodes == [request.name]
    message: an agent may write only its own node's report and Lease
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: etcd-warden-agent}
spec:
  policyName: etcd-warden-agent
  validationActions: [Deny]
