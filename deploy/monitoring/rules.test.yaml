# Run by test/packaging, which takes groups.json out of rules.yaml. Samples are a minute apart.
rule_files: [groups.json]
tests:
- name: no member serves
  interval: 1m
  input_series:
  - {series: 'etcd_warden_keeper_member_serving{node="cp1"}', values: 0x9}
  - {series: 'etcd_warden_keeper_member_serving{node="cp2"}', values: 1x4 0x4}
  alert_rule_test:
  - {eval_time: 4m, alertname: EtcdWardenQuorumLost, exp_alerts: []}
  - {eval_time: 5m, alertname: EtcdWardenQuorumLost, exp_alerts: []}
  - eval_time: 7m
    alertname: EtcdWardenQuorumLost
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No etcd member serves.
        runbook: docs/monitoring.md#etcdwardenquorumlost

- name: a member stays down, another only restarts
  interval: 1m
  input_series:
  - {series: 'etcd_warden_keeper_member_serving{node="cp1"}', values: 0x9}
  - {series: 'etcd_warden_keeper_member_serving{node="cp2"}', values: 1 0 0 1x6}
  alert_rule_test:
  - {eval_time: 2m, alertname: EtcdWardenMemberDown, exp_alerts: []}
  - eval_time: 6m
    alertname: EtcdWardenMemberDown
    exp_alerts:
    - exp_labels: {severity: critical, node: cp1}
      exp_annotations:
        summary: The etcd member on cp1 does not serve.
        runbook: docs/monitoring.md#etcdwardenmemberdown

- name: NOSPACE is raised
  interval: 1m
  input_series:
  - {series: 'etcd_warden_alarm{node="cp1", alarm="NOSPACE"}', values: 0 0 1 1}
  - {series: 'etcd_warden_alarm{node="cp1", alarm="CORRUPT"}', values: 1x3}
  alert_rule_test:
  - {eval_time: 1m, alertname: EtcdWardenNoSpace, exp_alerts: []}
  - eval_time: 2m
    alertname: EtcdWardenNoSpace
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: etcd has reached its quota and takes no writes.
        runbook: docs/monitoring.md#etcdwardennospace

- name: CORRUPT is raised
  interval: 1m
  input_series:
  - {series: 'etcd_warden_alarm{node="cp1", alarm="CORRUPT"}', values: 0 0 1 1}
  - {series: 'etcd_warden_alarm{node="cp1", alarm="NOSPACE"}', values: 1x3}
  alert_rule_test:
  - {eval_time: 1m, alertname: EtcdWardenCorrupt, exp_alerts: []}
  - eval_time: 2m
    alertname: EtcdWardenCorrupt
    exp_alerts:
    - exp_labels: {severity: critical, node: cp1}
      exp_annotations:
        summary: The keeper on cp1 reports the alarm CORRUPT.
        runbook: docs/monitoring.md#etcdwardencorrupt

- name: one database passes 80%, and one quota is unknown
  interval: 1m
  input_series:
  - {series: 'etcd_warden_database_size_bytes{node="cp1"}', values: 79x19 81x19}
  - {series: 'etcd_warden_database_quota_bytes{node="cp1"}', values: 100x39}
  - {series: 'etcd_warden_database_size_bytes{node="cp2"}', values: 50x39}
  - {series: 'etcd_warden_database_quota_bytes{node="cp2"}', values: 0x39}
  alert_rule_test:
  - {eval_time: 19m, alertname: EtcdWardenDatabaseNearQuota, exp_alerts: []}
  - {eval_time: 25m, alertname: EtcdWardenDatabaseNearQuota, exp_alerts: []}
  - eval_time: 31m
    alertname: EtcdWardenDatabaseNearQuota
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: The database on cp1 is over 80% of its quota.
        runbook: docs/monitoring.md#etcdwardendatabasenearquota

- name: certificates have 29, 59 and 6 days left
  interval: 1m
  input_series:
  - {series: 'etcd_warden_certificate_expiry_timestamp_seconds{node="cp1", file="server.crt"}', values: 2505600x70}
  - {series: 'etcd_warden_certificate_expiry_timestamp_seconds{node="cp2", file="server.crt"}', values: 5097600x70}
  - {series: 'etcd_warden_certificate_expiry_timestamp_seconds{node="cp3", file="server.crt"}', values: 518400x70}
  alert_rule_test:
  - {eval_time: 30m, alertname: EtcdWardenCertificateNotRenewed, exp_alerts: []}
  - eval_time: 61m
    alertname: EtcdWardenCertificateNotRenewed
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1, file: server.crt}
      exp_annotations:
        summary: server.crt on cp1 expires within 30 days.
        runbook: docs/monitoring.md#etcdwardencertificatenotrenewed

- name: a certificate with 6 days left is renewed
  interval: 1m
  input_series:
  - {series: 'etcd_warden_certificate_expiry_timestamp_seconds{node="cp1", file="server.crt"}', values: 518400x9 31536000x9}
  - {series: 'etcd_warden_certificate_expiry_timestamp_seconds{node="cp2", file="server.crt"}', values: 691200x19}
  alert_rule_test:
  - eval_time: 6m
    alertname: EtcdWardenCertificateExpiring
    exp_alerts:
    - exp_labels: {severity: critical, node: cp1, file: server.crt}
      exp_annotations:
        summary: server.crt on cp1 expires within 7 days, or has expired.
        runbook: docs/monitoring.md#etcdwardencertificateexpiring
  - {eval_time: 11m, alertname: EtcdWardenCertificateExpiring, exp_alerts: []}

- name: one step ends and one does not
  interval: 1m
  input_series:
  - {series: 'etcd_warden_keeper_step_in_progress{node="cp1"}', values: 1x40}
  - {series: 'etcd_warden_keeper_step_in_progress{node="cp2"}', values: 1x5 0x34}
  alert_rule_test:
  - {eval_time: 29m, alertname: EtcdWardenStepStuck, exp_alerts: []}
  - eval_time: 31m
    alertname: EtcdWardenStepStuck
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: A step on cp1 has lasted 30 minutes.
        runbook: docs/monitoring.md#etcdwardenstepstuck

- name: a problem comes and goes
  interval: 1m
  input_series:
  - {series: 'etcd_warden_keeper_problem{node="cp1", reason="JournalDamaged"}', values: 1x14 stale}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdWardenKeeperProblem, exp_alerts: []}
  - eval_time: 11m
    alertname: EtcdWardenKeeperProblem
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1, reason: JournalDamaged}
      exp_annotations:
        summary: The keeper on cp1 reports JournalDamaged.
        runbook: docs/monitoring.md#etcdwardenkeeperproblem
  - {eval_time: 16m, alertname: EtcdWardenKeeperProblem, exp_alerts: []}

- name: a keeper is down
  interval: 1m
  input_series:
  - {series: 'up{job="etcd-warden-keeper", node="cp1"}', values: 0x20}
  - {series: 'up{job="etcd-warden-keeper", node="cp2"}', values: 1x20}
  - {series: 'etcd_warden_members{state="voting"}', values: 3x20}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdWardenKeeperDown, exp_alerts: []}
  - eval_time: 11m
    alertname: EtcdWardenKeeperDown
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: The keeper on cp1 cannot be scraped.
        runbook: docs/monitoring.md#etcdwardenkeeperdown

- name: nothing is adopted yet
  interval: 1m
  input_series:
  - {series: 'up{job="etcd-warden-keeper", node="cp1"}', values: 0x20}
  alert_rule_test:
  - {eval_time: 11m, alertname: EtcdWardenKeeperDown, exp_alerts: []}

- name: the cluster is released
  interval: 1m
  input_series:
  - {series: 'up{job="etcd-warden-keeper", node="cp1"}', values: 0x20}
  - {series: 'etcd_warden_members{state="voting"}', values: 3x20}
  - {series: 'etcd_warden_cluster_condition{type="Ready", reason="Released", instance="a"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 11m, alertname: EtcdWardenKeeperDown, exp_alerts: []}

- name: no quorum is known
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Available", reason="Quorum", instance="a"}', values: 1x9 stale}
  - {series: 'etcd_warden_cluster_condition{type="Available", reason="Quorum", instance="b"}', values: 1x9 stale}
  - {series: 'etcd_warden_cluster_condition{type="Available", reason="NoQuorumKnown", instance="a"}', values: _x10 0x10}
  - {series: 'etcd_warden_cluster_condition{type="Available", reason="NoQuorumKnown", instance="b"}', values: _x10 0x10}
  alert_rule_test:
  - {eval_time: 9m, alertname: EtcdWardenUnavailable, exp_alerts: []}
  - {eval_time: 14m, alertname: EtcdWardenUnavailable, exp_alerts: []}
  - eval_time: 16m
    alertname: EtcdWardenUnavailable
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No quorum of etcd members is known to be healthy.
        runbook: docs/monitoring.md#etcdwardenunavailable

- name: the cluster is released
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Available", reason="NoQuorumKnown", instance="a"}', values: 0x20}
  - {series: 'etcd_warden_cluster_condition{type="Ready", reason="Released", instance="a"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 16m, alertname: EtcdWardenUnavailable, exp_alerts: []}

- name: both replicas report a failed revision
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Stalled", reason="RevisionFailed", instance="a"}', values: 1x9 0x9}
  - {series: 'etcd_warden_cluster_condition{type="Stalled", reason="RevisionFailed", instance="b"}', values: 1x9 0x9}
  alert_rule_test:
  - {eval_time: 4m, alertname: EtcdWardenStalled, exp_alerts: []}
  - eval_time: 6m
    alertname: EtcdWardenStalled
    exp_alerts:
    - exp_labels: {severity: warning, reason: RevisionFailed}
      exp_annotations:
        summary: Work on etcd has stopped with RevisionFailed.
        runbook: docs/monitoring.md#etcdwardenstalled
  - {eval_time: 11m, alertname: EtcdWardenStalled, exp_alerts: []}

- name: a member is unhealthy
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Degraded", reason="MemberUnhealthy", instance="a"}', values: 1x20}
  - {series: 'etcd_warden_cluster_condition{type="Degraded", reason="MemberUnhealthy", instance="b"}', values: 1x20}
  - {series: 'etcd_warden_cluster_condition{type="Stalled", reason="AsExpected", instance="a"}', values: 0x20}
  alert_rule_test:
  - {eval_time: 14m, alertname: EtcdWardenDegraded, exp_alerts: []}
  - eval_time: 16m
    alertname: EtcdWardenDegraded
    exp_alerts:
    - exp_labels: {severity: warning, reason: MemberUnhealthy}
      exp_annotations:
        summary: The etcd cluster is degraded with MemberUnhealthy.
        runbook: docs/monitoring.md#etcdwardendegraded

- name: the cluster is stalled
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Degraded", reason="RevisionFailed", instance="a"}', values: 1x20}
  - {series: 'etcd_warden_cluster_condition{type="Stalled", reason="RevisionFailed", instance="a"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 16m, alertname: EtcdWardenDegraded, exp_alerts: []}

- name: a warning stays for an hour
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="NeedsAttention"}', values: 1x65 0x5}
  alert_rule_test:
  - {eval_time: 59m, alertname: EtcdWardenNeedsAttention, exp_alerts: []}
  - eval_time: 61m
    alertname: EtcdWardenNeedsAttention
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations:
        summary: The status of the etcd cluster has a warning.
        runbook: docs/monitoring.md#etcdwardenneedsattention
  - {eval_time: 67m, alertname: EtcdWardenNeedsAttention, exp_alerts: []}

- name: a rollout changes its reason and goes on
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Progressing", reason="Rolling", instance="a"}', values: 1x59 stale}
  - {series: 'etcd_warden_cluster_condition{type="Progressing", reason="BudgetHeld", instance="a"}', values: _x60 1x70}
  alert_rule_test:
  - {eval_time: 119m, alertname: EtcdWardenRolloutSlow, exp_alerts: []}
  - eval_time: 121m
    alertname: EtcdWardenRolloutSlow
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: An etcd rollout has lasted 2 hours.
        runbook: docs/monitoring.md#etcdwardenrolloutslow

- name: a rollout is paused
  interval: 1m
  input_series:
  - {series: 'etcd_warden_cluster_condition{type="Progressing", reason="Paused", instance="a"}', values: 0x130}
  alert_rule_test:
  - {eval_time: 121m, alertname: EtcdWardenRolloutSlow, exp_alerts: []}

- name: backups fail, then succeed
  interval: 1m
  input_series:
  - {series: 'etcd_warden_backup_failing', values: 1x19 0x9}
  alert_rule_test:
  - {eval_time: 14m, alertname: EtcdWardenBackupFailing, exp_alerts: []}
  - eval_time: 16m
    alertname: EtcdWardenBackupFailing
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Backups of etcd are failing.
        runbook: docs/monitoring.md#etcdwardenbackupfailing
  - {eval_time: 21m, alertname: EtcdWardenBackupFailing, exp_alerts: []}

- name: a backup gets later and later
  interval: 1m
  input_series:
  - {series: 'etcd_warden_backup_overdue_seconds', values: 0+60x70}
  alert_rule_test:
  - {eval_time: 60m, alertname: EtcdWardenBackupOverdue, exp_alerts: []}
  - eval_time: 67m
    alertname: EtcdWardenBackupOverdue
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A scheduled backup of etcd is over an hour late.
        runbook: docs/monitoring.md#etcdwardenbackupoverdue

- name: a drill fails, and the next passes
  interval: 1m
  input_series:
  - {series: 'etcd_warden_drill_failing', values: 0x4 1x9 0x9}
  alert_rule_test:
  - {eval_time: 4m, alertname: EtcdWardenDrillFailed, exp_alerts: []}
  - eval_time: 11m
    alertname: EtcdWardenDrillFailed
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A backup of etcd could not be restored in its drill.
        runbook: docs/monitoring.md#etcdwardendrillfailed
  - {eval_time: 16m, alertname: EtcdWardenDrillFailed, exp_alerts: []}

- name: a drill gets later and later
  interval: 1m
  input_series:
  - {series: 'etcd_warden_drill_overdue_seconds', values: 0+60x370}
  alert_rule_test:
  - {eval_time: 360m, alertname: EtcdWardenDrillOverdue, exp_alerts: []}
  - eval_time: 367m
    alertname: EtcdWardenDrillOverdue
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The daily drill of an etcd backup is over 6 hours late.
        runbook: docs/monitoring.md#etcdwardendrilloverdue

- name: there is no schedule
  interval: 1m
  input_series:
  - {series: 'etcd_warden_backup_failing', values: 0x70}
  alert_rule_test:
  - {eval_time: 67m, alertname: EtcdWardenBackupOverdue, exp_alerts: []}

- name: the lead moves, and is then lost
  interval: 1m
  input_series:
  - {series: 'etcd_warden_operator_leader{instance="a"}', values: 1x4 0x30}
  - {series: 'etcd_warden_operator_leader{instance="b"}', values: 0x5 1x13 stale}
  alert_rule_test:
  - {eval_time: 19m, alertname: EtcdWardenOperatorDown, exp_alerts: []}
  - {eval_time: 29m, alertname: EtcdWardenOperatorDown, exp_alerts: []}
  - eval_time: 31m
    alertname: EtcdWardenOperatorDown
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: No etcd-warden operator is known to lead.
        runbook: docs/monitoring.md#etcdwardenoperatordown

- name: no operator is scraped
  interval: 1m
  input_series:
  - {series: 'up{job="etcd-warden-keeper", node="cp1"}', values: 1x20}
  alert_rule_test:
  - eval_time: 11m
    alertname: EtcdWardenOperatorDown
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: No etcd-warden operator is known to lead.
        runbook: docs/monitoring.md#etcdwardenoperatordown

- name: writes keep failing
  interval: 1m
  input_series:
  - {series: 'etcd_warden_operator_write_failures_total{instance="a"}', values: 0+3x30}
  alert_rule_test:
  - eval_time: 20m
    alertname: EtcdWardenOperatorWritesFailing
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Writes of the etcd-warden operator keep failing.
        runbook: docs/monitoring.md#etcdwardenoperatorwritesfailing

- name: a few writes fail during a rollout
  interval: 1m
  input_series:
  - {series: 'etcd_warden_operator_write_failures_total{instance="a"}', values: 0 2 5 5x27}
  alert_rule_test:
  - {eval_time: 20m, alertname: EtcdWardenOperatorWritesFailing, exp_alerts: []}

- name: one agent goes silent, another only restarts
  interval: 1m
  input_series:
  - {series: 'etcd_warden_member_silent_seconds{node="cp1", part="agent"}', values: 45 105 165}
  - {series: 'etcd_warden_member_silent_seconds{node="cp2", part="agent"}', values: 45 stale}
  alert_rule_test:
  - {eval_time: 0m, alertname: EtcdWardenAgentSilent, exp_alerts: []}
  - eval_time: 1m
    alertname: EtcdWardenAgentSilent
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: The agent on cp1 has been silent for a minute.
        runbook: docs/monitoring.md#etcdwardenagentsilent

- name: the status goes stale for one replica, and then for both
  interval: 1m
  input_series:
  - {series: 'etcd_warden_status_age_seconds{pod="a"}', values: 5+60x5}
  - {series: 'etcd_warden_status_age_seconds{pod="b"}', values: 5 5 5 5 65 125}
  alert_rule_test:
  - {eval_time: 4m, alertname: EtcdWardenStatusStale, exp_alerts: []}
  - eval_time: 5m
    alertname: EtcdWardenStatusStale
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The status of the etcd cluster is over 2 minutes old.
        runbook: docs/monitoring.md#etcdwardenstatusstale

- name: one database grows, another is as full and stays so
  interval: 1m
  input_series:
  - {series: 'etcd_warden_database_used_bytes{node="cp1"}', values: 3000+2x90}
  - {series: 'etcd_warden_database_used_bytes{node="cp2"}', values: 3000x90}
  - {series: 'etcd_warden_database_quota_bytes{node="cp1"}', values: 10000x90}
  - {series: 'etcd_warden_database_quota_bytes{node="cp2"}', values: 10000x90}
  alert_rule_test:
  - {eval_time: 30m, alertname: EtcdWardenDatabaseGrowing, exp_alerts: []}
  - eval_time: 90m
    alertname: EtcdWardenDatabaseGrowing
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: The database on cp1 will reach its quota within 4 days.
        runbook: docs/monitoring.md#etcdwardendatabasegrowing

- name: one disk is slow for a tenth of its syncs
  interval: 1m
  input_series:
  - {series: 'etcd_warden_wal_fsync_duration_seconds_bucket{node="cp1", le="0.008"}', values: 0+90x30}
  - {series: 'etcd_warden_wal_fsync_duration_seconds_bucket{node="cp1", le="0.512"}', values: 0+100x30}
  - {series: 'etcd_warden_wal_fsync_duration_seconds_bucket{node="cp1", le="+Inf"}', values: 0+100x30}
  - {series: 'etcd_warden_wal_fsync_duration_seconds_bucket{node="cp2", le="0.008"}', values: 0+100x30}
  - {series: 'etcd_warden_wal_fsync_duration_seconds_bucket{node="cp2", le="+Inf"}', values: 0+100x30}
  alert_rule_test:
  - {eval_time: 10m, alertname: EtcdWardenSlowDisk, exp_alerts: []}
  - eval_time: 30m
    alertname: EtcdWardenSlowDisk
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: The disk of the etcd member on cp1 is slow.
        runbook: docs/monitoring.md#etcdwardenslowdisk

- name: a disk fills
  interval: 1m
  input_series:
  - {series: 'etcd_warden_disk_free_bytes{node="cp1"}', values: 9e9x9 1.2e9x20}
  - {series: 'etcd_warden_database_size_bytes{node="cp1"}', values: 1e9x30}
  alert_rule_test:
  - {eval_time: 15m, alertname: EtcdWardenDiskFilling, exp_alerts: []}
  - eval_time: 25m
    alertname: EtcdWardenDiskFilling
    exp_alerts:
    - exp_labels: {severity: warning, node: cp1}
      exp_annotations:
        summary: The disk of the etcd member on cp1 is nearly full.
        runbook: docs/monitoring.md#etcdwardendiskfilling

- name: leaders change during a rollout, and go on changing
  interval: 1m
  input_series:
  - {series: 'etcd_warden_leader_changes_total{node="cp1"}', values: 0+1x40}
  - {series: 'etcd_warden_keeper_steps_total{node="cp1"}', values: 0+1x10 10x30}
  alert_rule_test:
  - {eval_time: 20m, alertname: EtcdWardenFrequentElections, exp_alerts: []}
  - eval_time: 40m
    alertname: EtcdWardenFrequentElections
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: etcd keeps electing new leaders.
        runbook: docs/monitoring.md#etcdwardenfrequentelections

- name: the change log changes hands, and later stops
  interval: 1m
  input_series:
  - {series: 'etcd_warden_change_log_restorable', values: 1 0 1x7 0x10}
  alert_rule_test:
  - {eval_time: 8m, alertname: EtcdWardenChangeLogBehind, exp_alerts: []}
  - eval_time: 18m
    alertname: EtcdWardenChangeLogBehind
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The latest changes of etcd could not be restored.
        runbook: docs/monitoring.md#etcdwardenchangelogbehind
