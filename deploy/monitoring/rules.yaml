# The chart reads this file too. Its `spec` is a rule file for a plain Prometheus.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: etcd-warden
  namespace: etcd-warden
  labels: {app.kubernetes.io/name: etcd-warden}
spec:
  groups:
  # From the keepers, which answer while the API is down.
  - name: etcd-warden-nodes
    rules:
    - alert: EtcdWardenQuorumLost
      expr: max(etcd_warden_keeper_member_serving) == 0
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: No etcd member serves.
        runbook: docs/monitoring.md#etcdwardenquorumlost
    - alert: EtcdWardenMemberDown
      expr: max by (node) (etcd_warden_keeper_member_serving) == 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: The etcd member on {{ $labels.node }} does not serve.
        runbook: docs/monitoring.md#etcdwardenmemberdown
    - alert: EtcdWardenNoSpace
      expr: max(etcd_warden_alarm{alarm="NOSPACE"}) == 1
      labels: {severity: critical}
      annotations:
        summary: etcd has reached its quota and takes no writes.
        runbook: docs/monitoring.md#etcdwardennospace
    - alert: EtcdWardenCorrupt
      expr: max by (node) (etcd_warden_alarm{alarm="CORRUPT"}) == 1
      labels: {severity: critical}
      annotations:
        summary: The keeper on {{ $labels.node }} reports the alarm CORRUPT.
        runbook: docs/monitoring.md#etcdwardencorrupt
    - alert: EtcdWardenDatabaseNearQuota
      expr: max by (node) (etcd_warden_database_size_bytes / (etcd_warden_database_quota_bytes > 0)) > 0.8
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The database on {{ $labels.node }} is over 80% of its quota.
        runbook: docs/monitoring.md#etcdwardendatabasenearquota
    - alert: EtcdWardenDatabaseGrowing
      expr: |-
        max by (node) (predict_linear(etcd_warden_database_used_bytes[6h], 4 * 86400) / (etcd_warden_database_quota_bytes > 0)) > 1
        and max by (node) (etcd_warden_database_used_bytes / etcd_warden_database_quota_bytes) > 0.25
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: The database on {{ $labels.node }} will reach its quota within 4 days.
        runbook: docs/monitoring.md#etcdwardendatabasegrowing
    - alert: EtcdWardenSlowDisk
      expr: |-
        histogram_quantile(0.99, sum by (node, le) (rate(etcd_warden_wal_fsync_duration_seconds_bucket[5m]))) > 0.1
        or histogram_quantile(0.99, sum by (node, le) (rate(etcd_warden_backend_commit_duration_seconds_bucket[5m]))) > 0.25
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The disk of the etcd member on {{ $labels.node }} is slow.
        runbook: docs/monitoring.md#etcdwardenslowdisk
    - alert: EtcdWardenDiskFilling
      expr: min by (node) (etcd_warden_disk_free_bytes - etcd_warden_database_size_bytes) < 512 * 1024 * 1024
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The disk of the etcd member on {{ $labels.node }} is nearly full.
        runbook: docs/monitoring.md#etcdwardendiskfilling
    # A step moves the leadership on purpose.
    - alert: EtcdWardenFrequentElections
      expr: max(increase(etcd_warden_leader_changes_total[15m])) > 3 unless max(increase(etcd_warden_keeper_steps_total[15m])) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: etcd keeps electing new leaders.
        runbook: docs/monitoring.md#etcdwardenfrequentelections
    # By default, renewal has then been due for 30 days.
    - alert: EtcdWardenCertificateNotRenewed
      expr: min by (node, file) (etcd_warden_certificate_expiry_timestamp_seconds) - time() < 30 * 86400 >= 7 * 86400
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.file }} on {{ $labels.node }} expires within 30 days."
        runbook: docs/monitoring.md#etcdwardencertificatenotrenewed
    - alert: EtcdWardenCertificateExpiring
      expr: min by (node, file) (etcd_warden_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.file }} on {{ $labels.node }} expires within 7 days, or has expired."
        runbook: docs/monitoring.md#etcdwardencertificateexpiring
    - alert: EtcdWardenStepStuck
      expr: max by (node) (etcd_warden_keeper_step_in_progress) == 1
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: A step on {{ $labels.node }} has lasted 30 minutes.
        runbook: docs/monitoring.md#etcdwardenstepstuck
    - alert: EtcdWardenKeeperProblem
      expr: max by (node, reason) (etcd_warden_keeper_problem) == 1
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The keeper on {{ $labels.node }} reports {{ $labels.reason }}.
        runbook: docs/monitoring.md#etcdwardenkeeperproblem
  # Both replicas of the operator give the same figures, so each rule folds them into one.
  - name: etcd-warden-cluster
    rules:
    # There are no keepers before adoption, or after a release.
    - alert: EtcdWardenKeeperDown
      expr: |-
        max by (node) (up{job="etcd-warden-keeper"}) == 0
        and on () etcd_warden_members{state="voting"} > 0
        unless on () etcd_warden_cluster_condition{reason="Released"}
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The keeper on {{ $labels.node }} cannot be scraped.
        runbook: docs/monitoring.md#etcdwardenkeeperdown
    - alert: EtcdWardenAgentSilent
      expr: max by (node) (etcd_warden_member_silent_seconds{part="agent"}) > 60
      labels: {severity: warning}
      annotations:
        summary: The agent on {{ $labels.node }} has been silent for a minute.
        runbook: docs/monitoring.md#etcdwardenagentsilent
    - alert: EtcdWardenStatusStale
      expr: min(etcd_warden_status_age_seconds) > 120
      labels: {severity: warning}
      annotations:
        summary: The status of the etcd cluster is over 2 minutes old.
        runbook: docs/monitoring.md#etcdwardenstatusstale
    - alert: EtcdWardenUnavailable
      expr: |-
        max(etcd_warden_cluster_condition{type="Available"}) == 0
        unless on () etcd_warden_cluster_condition{reason="Released"}
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No quorum of etcd members is known to be healthy.
        runbook: docs/monitoring.md#etcdwardenunavailable
    - alert: EtcdWardenStalled
      expr: max by (reason) (etcd_warden_cluster_condition{type="Stalled"}) == 1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Work on etcd has stopped with {{ $labels.reason }}.
        runbook: docs/monitoring.md#etcdwardenstalled
    # A stalled cluster is always degraded too.
    - alert: EtcdWardenDegraded
      expr: |-
        max by (reason) (etcd_warden_cluster_condition{type="Degraded"}) == 1
        unless on () etcd_warden_cluster_condition{type="Stalled"} == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The etcd cluster is degraded with {{ $labels.reason }}.
        runbook: docs/monitoring.md#etcdwardendegraded
    - alert: EtcdWardenNeedsAttention
      expr: max(etcd_warden_cluster_condition{type="NeedsAttention"}) == 1
      for: 1h
      labels: {severity: info}
      annotations:
        summary: The status of the etcd cluster has a warning.
        runbook: docs/monitoring.md#etcdwardenneedsattention
    # The reason is left out, since it changes as a rollout goes on.
    - alert: EtcdWardenRolloutSlow
      expr: max(etcd_warden_cluster_condition{type="Progressing"}) == 1
      for: 2h
      labels: {severity: warning}
      annotations:
        summary: An etcd rollout has lasted 2 hours.
        runbook: docs/monitoring.md#etcdwardenrolloutslow
    - alert: EtcdWardenBackupFailing
      expr: max(etcd_warden_backup_failing) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Backups of etcd are failing.
        runbook: docs/monitoring.md#etcdwardenbackupfailing
    - alert: EtcdWardenBackupOverdue
      expr: max(etcd_warden_backup_overdue_seconds) > 3600
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A scheduled backup of etcd is over an hour late.
        runbook: docs/monitoring.md#etcdwardenbackupoverdue
    - alert: EtcdWardenDrillFailed
      expr: max(etcd_warden_drill_failing) == 1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A backup of etcd could not be restored in its drill.
        runbook: docs/monitoring.md#etcdwardendrillfailed
    - alert: EtcdWardenDrillOverdue
      expr: max(etcd_warden_drill_overdue_seconds) > 6 * 3600
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The daily drill of an etcd backup is over 6 hours late.
        runbook: docs/monitoring.md#etcdwardendrilloverdue
    - alert: EtcdWardenChangeLogBehind
      expr: max(etcd_warden_change_log_restorable) == 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The latest changes of etcd could not be restored.
        runbook: docs/monitoring.md#etcdwardenchangelogbehind
    - alert: EtcdWardenOperatorDown
      expr: absent(etcd_warden_operator_leader == 1)
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: No etcd-warden operator is known to lead.
        runbook: docs/monitoring.md#etcdwardenoperatordown
    - alert: EtcdWardenOperatorWritesFailing
      expr: sum(rate(etcd_warden_operator_write_failures_total[5m])) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Writes of the etcd-warden operator keep failing.
        runbook: docs/monitoring.md#etcdwardenoperatorwritesfailing
