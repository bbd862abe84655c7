# A patch: kubectl -n argocd patch configmap argocd-cm --patch-file deploy/monitoring/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.etcd-warden.io_EtcdCluster: |
    local status = obj.status or {}
    if (status.observedGeneration or 0) < (obj.metadata.generation or 1) then
      return {status = "Progressing", message = "waiting for the operator to see this spec"}
    end

    local conditions = {Degraded = {}, NeedsAttention = {}, Progressing = {}, Ready = {}, Stalled = {}}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(kind)
      return conditions[kind].status == "True"
    end
    local function health(verdict, kind)
      return {status = verdict, message = conditions[kind].message or ""}
    end
    local pauses = {Paused = true, CanaryReached = true, Restored = true, OutsideWindow = true}

    if holds("Stalled") then
      return health("Degraded", "Stalled")
    elseif holds("Degraded") then
      return health("Degraded", "Degraded")
    elseif pauses[conditions.Progressing.reason or ""] then
      return health("Suspended", "Progressing")
    elseif holds("Ready") then
      -- A warning is shown, but does not fail a sync.
      return health("Healthy", holds("NeedsAttention") and "NeedsAttention" or "Ready")
    end
    return health("Progressing", "Progressing")
  resource.customizations.health.etcd-warden.io_EtcdTask: |
    local status = obj.status or {}
    local verdicts = {Succeeded = "Healthy", Failed = "Degraded"}
    local phase = status.phase or "Pending"
    return {status = verdicts[phase] or "Progressing", message = status.message or phase}
