# Generated from alerts.yaml by make generate. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: howdah}
spec:
  groups:
    - name: howdah-availability
      rules:
        # A standby that streams shows that a leader is there, though it is not scraped.
        - alert: HowdahNoLeader
          expr: |
            max by (namespace, postgresql) (howdah_leading + howdah_streaming) == 0
            and max by (namespace, postgresql) (howdah_initialized) == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} has no leader, and takes no writes."
            runbook: docs/runbook.md#howdahnoleader
        - alert: HowdahCommitsBlocked
          expr: max by (namespace, postgresql) (howdah_commits_blocked) == 1
          for: 15s
          labels: {severity: critical}
          annotations:
            summary: "Commits on {{ $labels.namespace }}/{{ $labels.postgresql }} wait, because too few standbys are connected."
            runbook: docs/runbook.md#howdahcommitsblocked
        - alert: HowdahCommitWaitCancelled
          expr: sum by (namespace, postgresql) (increase(howdah_cancelled_commit_waits_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "A commit on {{ $labels.namespace }}/{{ $labels.postgresql }} reported success before a standby had it."
            runbook: docs/runbook.md#howdahcommitwaitcancelled
        - alert: HowdahClusterSilent
          expr: |
            count by (namespace, postgresql) (last_over_time(howdah_term[3h]) and on (namespace, job, instance) up == 0)
            unless count by (namespace, postgresql) (howdah_term)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "No member of {{ $labels.namespace }}/{{ $labels.postgresql }} answers Prometheus."
            runbook: docs/runbook.md#howdahclustersilent
        - alert: HowdahMemberMissing
          expr: |
            max by (namespace, postgresql) (howdah_members)
            - count by (namespace, postgresql) (count by (namespace, postgresql, member) (howdah_term)) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} of the members of {{ $labels.namespace }}/{{ $labels.postgresql }} cannot be scraped."
            runbook: docs/runbook.md#howdahmembermissing
        - alert: HowdahStandbyNotStreaming
          expr: |
            max by (namespace, postgresql, member) (howdah_leading + howdah_streaming) == 0
            and on (namespace, postgresql) howdah_leading == 1
            unless on (namespace, postgresql, member) howdah_role{role="aside"} == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }} receives no WAL."
            runbook: docs/runbook.md#howdahstandbynotstreaming
        - alert: HowdahCommitsUnprotected
          expr: |
            max by (namespace, postgresql) (
              howdah_required_acks == 0 and howdah_members > 1
              and ignoring (role) howdah_role{role="primary"} == 1
              and ignoring (mode) howdah_durability{mode="quorum"}
            )
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} commits on one member alone, and cannot fail over."
            runbook: docs/runbook.md#howdahcommitsunprotected
        # A pause has an alert of its own.
        - alert: HowdahNotReadyToFailOver
          expr: |
            max by (namespace, postgresql) (howdah_failover_ready) == 0
            unless max by (namespace, postgresql) (howdah_paused) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "No standby of {{ $labels.namespace }}/{{ $labels.postgresql }} could take over at once."
            runbook: docs/runbook.md#howdahnotreadytofailover
        - alert: HowdahReplicationLag
          expr: max by (namespace, postgresql, standby) (howdah_replication_lag_bytes) > 2 ^ 30
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.standby }} of {{ $labels.namespace }}/{{ $labels.postgresql }} has {{ $value | humanize1024 }}B of WAL to replay."
            runbook: docs/runbook.md#howdahreplicationlag
        - alert: HowdahSourceSilent
          expr: max by (namespace, postgresql) (howdah_source_up) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The source of the standby cluster {{ $labels.namespace }}/{{ $labels.postgresql }} does not answer."
            runbook: docs/runbook.md#howdahsourcesilent
        # Where pods' labels are copied to series, the winner's new role starts a new series, which would hide the step from increase().
        - alert: HowdahFailedOver
          expr: |
            max by (namespace, postgresql, cause) (
              max by (namespace, postgresql, member, cause) (howdah_failovers_total{cause!~"Switchover|Restore|Promotion"})
              - min by (namespace, postgresql, member, cause) (min_over_time(howdah_failovers_total[10m]))
            ) > 0
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} has failed over ({{ $labels.cause }})."
            runbook: docs/runbook.md#howdahfailedover
        - alert: HowdahFailoverPaused
          expr: max by (namespace, postgresql) (howdah_paused) == 1
          for: 2h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} is paused, so a lost leader would not be replaced."
            runbook: docs/runbook.md#howdahfailoverpaused
        - alert: HowdahStoreUnreachable
          expr: min by (namespace, postgresql) (howdah_store_up) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Members of {{ $labels.namespace }}/{{ $labels.postgresql }} cannot reach the store, which a failover needs."
            runbook: docs/runbook.md#howdahstoreunreachable
        - alert: HowdahCertificateExpiring
          expr: min by (namespace, postgresql, certificate) (howdah_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.certificate }} certificate of {{ $labels.namespace }}/{{ $labels.postgresql }} expires in {{ $value | humanizeDuration }}."
            runbook: docs/runbook.md#howdahcertificateexpiring
    - name: howdah-postgres
      rules:
        - alert: HowdahPostgresNotAnswering
          expr: |
            max by (namespace, postgresql, member) (howdah_postgres_up) == 0
            and on (namespace, postgresql, member) howdah_role{role=~"primary|standby"} == 1
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: "PostgreSQL runs on {{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }}, and does not answer its monitor."
            runbook: docs/runbook.md#howdahpostgresnotanswering
        - alert: HowdahConnectionsRunningOut
          expr: |
            max by (namespace, postgresql, member) (sum without (database, state) (howdah_postgres_connections) / howdah_postgres_max_connections) > 0.85
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }} uses {{ $value | humanizePercentage }} of max_connections."
            runbook: docs/runbook.md#howdahconnectionsrunningout
        - alert: HowdahVolumeFilling
          expr: min by (namespace, postgresql, member, volume) (howdah_volume_free_bytes / howdah_volume_size_bytes) < 0.15
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.volume }} volume of {{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }} has {{ $value | humanizePercentage }} left."
            runbook: docs/runbook.md#howdahvolumefilling
        - alert: HowdahVolumeFull
          expr: min by (namespace, postgresql, member, volume) (howdah_volume_free_bytes / howdah_volume_size_bytes) < 0.05
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The {{ $labels.volume }} volume of {{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }} has only {{ $value | humanizePercentage }} left."
            runbook: docs/runbook.md#howdahvolumefull
        - alert: HowdahWraparoundNear
          expr: |
            max by (namespace, postgresql, database) (howdah_postgres_transaction_id_age > 1e9 or howdah_postgres_multixact_id_age > 1e9)
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: "Database {{ $labels.database }} of {{ $labels.namespace }}/{{ $labels.postgresql }} has used half of its transaction ids without a freeze."
            runbook: docs/runbook.md#howdahwraparoundnear
        - alert: HowdahLongTransaction
          expr: max by (namespace, postgresql, member) (howdah_postgres_oldest_transaction_seconds) > 6 * 3600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "A transaction on {{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }} has been open for {{ $value | humanizeDuration }}."
            runbook: docs/runbook.md#howdahlongtransaction
        # Howdah bounds its own slots, or alerts on what makes them grow.
        - alert: HowdahSlotRetainsWAL
          expr: |
            max by (namespace, postgresql, slot) (
              howdah_postgres_slot_retained_bytes{slot!~"howdah_.*"} > 2 ^ 30 or howdah_postgres_slot_lost{slot!~"howdah_.*"} == 1
            )
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The consumer of slot {{ $labels.slot }} of {{ $labels.namespace }}/{{ $labels.postgresql }} is far behind."
            runbook: docs/runbook.md#howdahslotretainswal
        - alert: HowdahChecksumFailure
          expr: max by (namespace, postgresql, member) (increase(howdah_postgres_checksum_failures_total[1h])) > 0
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.member }} of {{ $labels.namespace }}/{{ $labels.postgresql }} has read a damaged page."
            runbook: docs/runbook.md#howdahchecksumfailure
    - name: howdah-backups
      rules:
        - alert: HowdahArchiveFailing
          expr: max by (namespace, postgresql, storage) (howdah_archive_failing) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} cannot use the storage {{ $labels.storage }}, and WAL piles up."
            runbook: docs/runbook.md#howdaharchivefailing
        # The next two rules rest on what the leader last read from the storage, which a new
        # leader or agent does not know. The range bridges the time until that one has failed too.
        - alert: HowdahArchiveDown
          expr: max by (namespace, postgresql, storage) (max_over_time(howdah_archive_failing[3m])) == 1
          for: 30m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} has not been able to use the storage {{ $labels.storage }} for half an hour."
            runbook: docs/runbook.md#howdaharchivedown
        - alert: HowdahArchiveBehind
          expr: time() - max by (namespace, postgresql, storage) (howdah_restorable_to_timestamp_seconds) > 30 * 60
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The storage {{ $labels.storage }} lacks the last {{ $value | humanizeDuration }} of {{ $labels.namespace }}/{{ $labels.postgresql }}."
            runbook: docs/runbook.md#howdaharchivebehind
        - alert: HowdahBackupOld
          expr: time() - max by (namespace, postgresql, storage) (howdah_backup_last_success_timestamp_seconds) > 8 * 86400
          for: 6h
          labels: {severity: warning}
          annotations:
            summary: "The storage {{ $labels.storage }} has no backup of {{ $labels.namespace }}/{{ $labels.postgresql }} from the last eight days."
            runbook: docs/runbook.md#howdahbackupold
        - alert: HowdahArchiveCommandFailing
          expr: max by (namespace, postgresql) (howdah_postgres_archive_command_failing) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The archive_command of {{ $labels.namespace }}/{{ $labels.postgresql }} fails, and WAL piles up."
            runbook: docs/runbook.md#howdaharchivecommandfailing
    - name: howdah-poolers
      rules:
        # A cluster may have two poolers, whose pods are named after their Deployments.
        - alert: HowdahPoolerDown
          expr: max by (namespace, postgresql, pooler) (label_replace(howdah_pooler_up, "pooler", "$1", "pod", "(.*)-[^-]+-[^-]+")) == 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "No pod of the pooler {{ $labels.namespace }}/{{ $labels.pooler }} answers."
            runbook: docs/runbook.md#howdahpoolerdown
        - alert: HowdahPoolerClientsWaiting
          expr: max by (namespace, postgresql, database) (howdah_pooler_waiting_clients) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Clients of database {{ $labels.database }} of {{ $labels.namespace }}/{{ $labels.postgresql }} wait in the pooler."
            runbook: docs/runbook.md#howdahpoolerclientswaiting
    # The operator's series have its own namespace, so the alerts are given the cluster's.
    - name: howdah-operator
      rules:
        # The phase Stalled hides Unavailable, so there the Ready condition tells.
        - alert: HowdahClusterUnavailable
          expr: |
            max by (namespace, postgresql) (label_replace(
              howdah_cluster_phase{phase="Unavailable"} == 1
              or (
                howdah_cluster_phase{phase="Stalled"} == 1 and on (postgresql_namespace, postgresql)
                howdah_cluster_condition{condition="Ready", reason!~"SyncingUsers|UsersFailed|WaitingForSecret|InvalidSecret|Hibernated"} == 0
              ),
              "namespace", "$1", "postgresql_namespace", "(.*)"
            ))
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "The operator finds that {{ $labels.namespace }}/{{ $labels.postgresql }} takes no writes."
            runbook: docs/runbook.md#howdahclusterunavailable
        - alert: HowdahClusterStalled
          expr: |
            max by (namespace, postgresql, reason) (label_replace(howdah_cluster_condition{condition="Stalled"}, "namespace", "$1", "postgresql_namespace", "(.*)")) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.postgresql }} needs a person ({{ $labels.reason }})."
            runbook: docs/runbook.md#howdahclusterstalled
        - alert: HowdahDrillFailed
          expr: |
            max by (namespace, postgresql) (label_replace(howdah_cluster_condition{reason="DrillFailed"}, "namespace", "$1", "postgresql_namespace", "(.*)")) == 0
          labels: {severity: warning}
          annotations:
            summary: "The last restore drill of {{ $labels.namespace }}/{{ $labels.postgresql }} failed."
            runbook: docs/runbook.md#howdahdrillfailed
        # Members outside Kubernetes have no pod, and no operator.
        - alert: HowdahOperatorDown
          expr: count(howdah_term{pod!=""}) unless count(howdah_cluster_phase)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "Howdah's operator is down, or is not scraped."
            runbook: docs/runbook.md#howdahoperatordown
