-- Run by test/packaging, which takes the two scripts out of argocd-cm.yaml: lua5.1 THIS CLUSTER_SCRIPT TASK_SCRIPT
local cluster_script, task_script = ...

local function expect(script, status, verdict, message)
  -- Argo CD leaves out most of the standard library.
  local globals = {obj = {metadata = {generation = 2}, status = status}, ipairs = ipairs}
  local health = setfenv(assert(loadstring(script)), globals)()
  if health.status ~= verdict or (message and health.message ~= message) then
    error(("expected %s (%s), got %s (%s)"):format(verdict, message or "", health.status, health.message), 2)
  end
end

-- A status in which the named conditions hold. Each one's message is its type.
local function cluster(holding, reason, generation)
  local conditions = {}
  for kind in ("Available Progressing Degraded Ready Stalled NeedsAttention"):gmatch("%a+") do
    table.insert(conditions, {
      type = kind,
      status = holding:find(kind) and "True" or "False",
      reason = kind == "Progressing" and reason or "AsExpected",
      message = kind,
    })
  end
  return {observedGeneration = generation or 2, conditions = conditions}
end

expect(cluster_script, nil, "Progressing")
expect(cluster_script, {observedGeneration = 2}, "Progressing")
expect(cluster_script, cluster("Available Ready", "Complete", 1), "Progressing")
expect(cluster_script, cluster("Available Degraded Stalled", "RevisionFailed", 1), "Progressing")
expect(cluster_script, cluster("Progressing", "Discovering"), "Progressing", "Progressing")
expect(cluster_script, cluster("Available Progressing", "Rolling"), "Progressing", "Progressing")
expect(cluster_script, cluster("Available Ready", "Complete"), "Healthy", "Ready")
expect(cluster_script, cluster("Ready", "Released"), "Healthy", "Ready")
expect(cluster_script, cluster("Available Ready NeedsAttention", "Complete"), "Healthy", "NeedsAttention")
expect(cluster_script, cluster("Available Degraded Stalled", "RevisionFailed"), "Degraded", "Stalled")
expect(cluster_script, cluster("Available Progressing Degraded", "MemberUnhealthy"), "Degraded", "Degraded")
for _, reason in ipairs({"Paused", "CanaryReached", "Restored", "OutsideWindow"}) do
  expect(cluster_script, cluster("Available", reason), "Suspended", "Progressing")
  expect(cluster_script, cluster("Available Degraded", reason), "Degraded", "Degraded")
end

expect(task_script, nil, "Progressing", "Pending")
expect(task_script, {phase = "Pending"}, "Progressing", "Pending")
expect(task_script, {phase = "Running", message = "on cp1"}, "Progressing", "on cp1")
expect(task_script, {phase = "Succeeded", message = "saved"}, "Healthy", "saved")
expect(task_script, {phase = "Failed", message = "no room"}, "Degraded", "no room")
