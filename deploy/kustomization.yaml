apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds.yaml
- namespace.yaml
- rbac.yaml
- policy.yaml
- operator.yaml
- agent.yaml
- services.yaml
