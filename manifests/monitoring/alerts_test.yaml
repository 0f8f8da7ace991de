# promtool test rules alerts_test.yaml
#
# In each test a/shop is in trouble, and b/shop, which has the same name, is not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: no leader, unless it is only not scraped or the cluster is new
    interval: 1m
    input_series:
      - {series: 'howdah_leading{namespace="a", postgresql="shop", member="shop-0"}', values: 1 0 0 0 1}
      - {series: 'howdah_streaming{namespace="a", postgresql="shop", member="shop-0"}', values: 0x4}
      - {series: 'howdah_initialized{namespace="a", postgresql="shop", member="shop-0"}', values: 1x4}
      - {series: 'howdah_leading{namespace="b", postgresql="shop", member="shop-0"}', values: 0x4}
      - {series: 'howdah_streaming{namespace="b", postgresql="shop", member="shop-0"}', values: 1x4}
      - {series: 'howdah_initialized{namespace="b", postgresql="shop", member="shop-0"}', values: 1x4}
      - {series: 'howdah_leading{namespace="new", postgresql="shop", member="shop-0"}', values: 0x4}
      - {series: 'howdah_streaming{namespace="new", postgresql="shop", member="shop-0"}', values: 0x4}
      - {series: 'howdah_initialized{namespace="new", postgresql="shop", member="shop-0"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: HowdahNoLeader}
      - eval_time: 3m
        alertname: HowdahNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop}
            exp_annotations: {summary: "a/shop has no leader, and takes no writes.", runbook: "docs/runbook.md#howdahnoleader"}
      - {eval_time: 4m, alertname: HowdahNoLeader}

  - name: blocked commits
    interval: 1m
    input_series:
      - {series: 'howdah_commits_blocked{namespace="a", postgresql="shop", member="shop-0"}', values: 1 1 0}
      - {series: 'howdah_commits_blocked{namespace="b", postgresql="shop", member="shop-0"}', values: 0x2}
    alert_rule_test:
      - {eval_time: 0m, alertname: HowdahCommitsBlocked}
      - eval_time: 1m
        alertname: HowdahCommitsBlocked
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop}
            exp_annotations: {summary: "Commits on a/shop wait, because too few standbys are connected.", runbook: "docs/runbook.md#howdahcommitsblocked"}
      - {eval_time: 2m, alertname: HowdahCommitsBlocked}

  - name: every member is silent, one is, or the cluster was deleted
    interval: 1m
    input_series:
      - {series: 'howdah_term{namespace="a", postgresql="shop", member="shop-0", job="pods", instance="x"}', values: 1 stale}
      - {series: 'up{namespace="a", job="pods", instance="x"}', values: 1 0x9}
      - {series: 'howdah_term{namespace="b", postgresql="shop", member="shop-0", job="pods", instance="y"}', values: 1 stale}
      - {series: 'up{namespace="b", job="pods", instance="y"}', values: 1 0x9}
      - {series: 'howdah_term{namespace="b", postgresql="shop", member="shop-1", job="pods", instance="z"}', values: 1x10}
      - {series: 'howdah_term{namespace="deleted", postgresql="shop", member="shop-0", job="pods", instance="w"}', values: 1 stale}
      - {series: 'up{namespace="deleted", job="pods", instance="w"}', values: 1 stale}
    alert_rule_test:
      - eval_time: 4m
        alertname: HowdahClusterSilent
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop}
            exp_annotations: {summary: "No member of a/shop answers Prometheus.", runbook: "docs/runbook.md#howdahclustersilent"}

  - name: a missing member, though another is scraped twice
    interval: 1m
    input_series:
      - {series: 'howdah_members{namespace="a", postgresql="shop", member="shop-0"}', values: 2x9}
      - {series: 'howdah_members{namespace="b", postgresql="shop", member="shop-0"}', values: 2x9}
      - {series: 'howdah_term{namespace="a", postgresql="shop", member="shop-0", job="one"}', values: 1x9}
      - {series: 'howdah_term{namespace="a", postgresql="shop", member="shop-0", job="two"}', values: 1x9}
      - {series: 'howdah_term{namespace="b", postgresql="shop", member="shop-0"}', values: 1x9}
      - {series: 'howdah_term{namespace="b", postgresql="shop", member="shop-1"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: HowdahMemberMissing}
      - eval_time: 6m
        alertname: HowdahMemberMissing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "1 of the members of a/shop cannot be scraped.", runbook: "docs/runbook.md#howdahmembermissing"}

  - name: a standby that does not stream, and an arbiter, which has no PostgreSQL
    interval: 1m
    input_series:
      - {series: 'howdah_leading{namespace="a", postgresql="shop", member="shop-0"}', values: 1x12}
      - {series: 'howdah_leading{namespace="b", postgresql="shop", member="shop-0"}', values: 1x12}
      - {series: 'howdah_streaming{namespace="a", postgresql="shop", member="shop-0"}', values: 0x12}
      - {series: 'howdah_streaming{namespace="b", postgresql="shop", member="shop-0"}', values: 0x12}
      - {series: 'howdah_leading{namespace="a", postgresql="shop", member="shop-1"}', values: 0x12}
      - {series: 'howdah_leading{namespace="b", postgresql="shop", member="shop-1"}', values: 0x12}
      - {series: 'howdah_streaming{namespace="a", postgresql="shop", member="shop-1"}', values: 0x12}
      - {series: 'howdah_streaming{namespace="b", postgresql="shop", member="shop-1"}', values: 1x12}
      - {series: 'howdah_leading{namespace="a", postgresql="shop", member="shop-arbiter"}', values: 0x12}
      - {series: 'howdah_streaming{namespace="a", postgresql="shop", member="shop-arbiter"}', values: 1x12}
    alert_rule_test:
      - eval_time: 11m
        alertname: HowdahStandbyNotStreaming
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, member: shop-1}
            exp_annotations: {summary: "shop-1 of a/shop receives no WAL.", runbook: "docs/runbook.md#howdahstandbynotstreaming"}
      - {eval_time: 11m, alertname: HowdahPostgresNotAnswering}

  - name: a primary that goes on alone, unless it was meant to
    interval: 1m
    input_series:
      - {series: 'howdah_required_acks{namespace="a", postgresql="shop", member="shop-0"}', values: 0x6}
      - {series: 'howdah_members{namespace="a", postgresql="shop", member="shop-0"}', values: 3x6}
      - {series: 'howdah_role{namespace="a", postgresql="shop", member="shop-0", role="primary"}', values: 1x6}
      - {series: 'howdah_durability{namespace="a", postgresql="shop", member="shop-0", mode="quorum"}', values: 1x6}
      - {series: 'howdah_required_acks{namespace="b", postgresql="shop", member="shop-0"}', values: 1x6}
      - {series: 'howdah_members{namespace="b", postgresql="shop", member="shop-0"}', values: 3x6}
      - {series: 'howdah_role{namespace="b", postgresql="shop", member="shop-0", role="primary"}', values: 1x6}
      - {series: 'howdah_durability{namespace="b", postgresql="shop", member="shop-0", mode="quorum"}', values: 1x6}
      - {series: 'howdah_required_acks{namespace="single", postgresql="shop", member="shop-0"}', values: 0x6}
      - {series: 'howdah_members{namespace="single", postgresql="shop", member="shop-0"}', values: 1x6}
      - {series: 'howdah_role{namespace="single", postgresql="shop", member="shop-0", role="primary"}', values: 1x6}
      - {series: 'howdah_durability{namespace="single", postgresql="shop", member="shop-0", mode="quorum"}', values: 1x6}
      - {series: 'howdah_required_acks{namespace="async", postgresql="shop", member="shop-0"}', values: 0x6}
      - {series: 'howdah_members{namespace="async", postgresql="shop", member="shop-0"}', values: 3x6}
      - {series: 'howdah_role{namespace="async", postgresql="shop", member="shop-0", role="primary"}', values: 1x6}
      - {series: 'howdah_durability{namespace="async", postgresql="shop", member="shop-0", mode="async"}', values: 1x6}
      - {series: 'howdah_required_acks{namespace="standby", postgresql="shop", member="shop-0"}', values: 0x6}
      - {series: 'howdah_members{namespace="standby", postgresql="shop", member="shop-0"}', values: 3x6}
      - {series: 'howdah_role{namespace="standby", postgresql="shop", member="shop-0", role="primary"}', values: 0x6}
      - {series: 'howdah_durability{namespace="standby", postgresql="shop", member="shop-0", mode="quorum"}', values: 1x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: HowdahCommitsUnprotected
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop}
            exp_annotations: {summary: "a/shop commits on one member alone, and cannot fail over.", runbook: "docs/runbook.md#howdahcommitsunprotected"}

  - name: no standby is ready, but not one of two, nor in a pause
    interval: 1m
    input_series:
      - {series: 'howdah_failover_ready{namespace="a", postgresql="shop", member="shop-1"}', values: 0x6}
      - {series: 'howdah_failover_ready{namespace="b", postgresql="shop", member="shop-1"}', values: 0x6}
      - {series: 'howdah_failover_ready{namespace="b", postgresql="shop", member="shop-2"}', values: 1x6}
      - {series: 'howdah_failover_ready{namespace="paused", postgresql="shop", member="shop-1"}', values: 0x6}
      - {series: 'howdah_paused{namespace="paused", postgresql="shop", member="shop-1"}', values: 1x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: HowdahNotReadyToFailOver
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "No standby of a/shop could take over at once.", runbook: "docs/runbook.md#howdahnotreadytofailover"}

  - name: lag
    interval: 1m
    input_series:
      - {series: 'howdah_replication_lag_bytes{namespace="a", postgresql="shop", member="shop-0", standby="shop-1"}', values: 2147483648x11}
      - {series: 'howdah_replication_lag_bytes{namespace="b", postgresql="shop", member="shop-0", standby="shop-1"}', values: 1000x11}
    alert_rule_test:
      - eval_time: 11m
        alertname: HowdahReplicationLag
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, standby: shop-1}
            exp_annotations: {summary: "shop-1 of a/shop has 2GiB of WAL to replay.", runbook: "docs/runbook.md#howdahreplicationlag"}

  - name: a source that has been silent for five minutes
    interval: 1m
    input_series:
      - {series: 'howdah_source_up{namespace="a", postgresql="shop", member="shop-0"}', values: 1 0 0 1 0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: HowdahSourceSilent}
      - eval_time: 10m
        alertname: HowdahSourceSilent
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "The source of the standby cluster a/shop does not answer.", runbook: "docs/runbook.md#howdahsourcesilent"}

  - name: a failover that changes the pod's labels, but not a switchover or a restarted agent
    interval: 1m
    input_series:
      - {series: 'howdah_failovers_total{namespace="a", postgresql="shop", member="shop-0", cause="LeaderLost", howdah_dev_role="standby"}', values: 0 stale}
      - {series: 'howdah_failovers_total{namespace="a", postgresql="shop", member="shop-0", cause="LeaderLost", howdah_dev_role="primary"}', values: _ 1x15}
      - {series: 'howdah_failovers_total{namespace="b", postgresql="shop", member="shop-0", cause="LeaderLost"}', values: 1 0x15}
      - {series: 'howdah_failovers_total{namespace="b", postgresql="shop", member="shop-0", cause="Switchover"}', values: 0 1x15}
    alert_rule_test:
      - eval_time: 2m
        alertname: HowdahFailedOver
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, cause: LeaderLost}
            exp_annotations: {summary: "a/shop has failed over (LeaderLost).", runbook: "docs/runbook.md#howdahfailedover"}
      - {eval_time: 12m, alertname: HowdahFailedOver}

  - name: a forgotten pause
    interval: 1m
    input_series:
      - {series: 'howdah_paused{namespace="a", postgresql="shop", member="shop-0"}', values: 1x125}
      - {series: 'howdah_paused{namespace="b", postgresql="shop", member="shop-0"}', values: 1x60 0x64}
    alert_rule_test:
      - eval_time: 121m
        alertname: HowdahFailoverPaused
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "a/shop is paused, so a lost leader would not be replaced.", runbook: "docs/runbook.md#howdahfailoverpaused"}

  - name: the store
    interval: 1m
    input_series:
      - {series: 'howdah_store_up{namespace="a", postgresql="shop", member="shop-0"}', values: 0x6}
      - {series: 'howdah_store_up{namespace="b", postgresql="shop", member="shop-0"}', values: 0 1x5}
    alert_rule_test:
      - eval_time: 6m
        alertname: HowdahStoreUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "Members of a/shop cannot reach the store, which a failover needs.", runbook: "docs/runbook.md#howdahstoreunreachable"}

  - name: a certificate
    interval: 1m
    input_series:
      - {series: 'howdah_certificate_expiry_timestamp_seconds{namespace="a", postgresql="shop", member="shop-0", certificate="server"}', values: 87360x16}
      - {series: 'howdah_certificate_expiry_timestamp_seconds{namespace="b", postgresql="shop", member="shop-0", certificate="server"}', values: 2592000x16}
    alert_rule_test:
      - eval_time: 16m
        alertname: HowdahCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, certificate: server}
            exp_annotations: {summary: "The server certificate of a/shop expires in 1d 0h 0m 0s.", runbook: "docs/runbook.md#howdahcertificateexpiring"}

  - name: a server that hangs, but not one that is being cloned
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_up{namespace="a", postgresql="shop", member="shop-0"}', values: 0x4}
      - {series: 'howdah_postgres_up{namespace="b", postgresql="shop", member="shop-0"}', values: 0x4}
      - {series: 'howdah_role{namespace="a", postgresql="shop", member="shop-0", role="standby"}', values: 1x4}
      - {series: 'howdah_role{namespace="b", postgresql="shop", member="shop-0", role="standby"}', values: 0x4}
      - {series: 'howdah_role{namespace="b", postgresql="shop", member="shop-0", role="stopped"}', values: 1x4}
    alert_rule_test:
      - eval_time: 4m
        alertname: HowdahPostgresNotAnswering
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, member: shop-0}
            exp_annotations: {summary: "PostgreSQL runs on shop-0 of a/shop, and does not answer its monitor.", runbook: "docs/runbook.md#howdahpostgresnotanswering"}

  - name: connections of all databases count
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_connections{namespace="a", postgresql="shop", member="shop-0", database="one", state="idle"}', values: 50x6}
      - {series: 'howdah_postgres_connections{namespace="b", postgresql="shop", member="shop-0", database="one", state="idle"}', values: 50x6}
      - {series: 'howdah_postgres_connections{namespace="a", postgresql="shop", member="shop-0", database="two", state="active"}', values: 40x6}
      - {series: 'howdah_postgres_max_connections{namespace="a", postgresql="shop", member="shop-0"}', values: 100x6}
      - {series: 'howdah_postgres_max_connections{namespace="b", postgresql="shop", member="shop-0"}', values: 100x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: HowdahConnectionsRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, member: shop-0}
            exp_annotations: {summary: "shop-0 of a/shop uses 90% of max_connections.", runbook: "docs/runbook.md#howdahconnectionsrunningout"}

  - name: a volume fills
    interval: 1m
    input_series:
      - {series: 'howdah_volume_free_bytes{namespace="a", postgresql="shop", member="shop-0", volume="data"}', values: 10x11 2x3}
      - {series: 'howdah_volume_free_bytes{namespace="b", postgresql="shop", member="shop-0", volume="data"}', values: 50x15}
      - {series: 'howdah_volume_size_bytes{namespace="a", postgresql="shop", member="shop-0", volume="data"}', values: 100x15}
      - {series: 'howdah_volume_size_bytes{namespace="b", postgresql="shop", member="shop-0", volume="data"}', values: 100x15}
    alert_rule_test:
      - eval_time: 11m
        alertname: HowdahVolumeFilling
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, member: shop-0, volume: data}
            exp_annotations: {summary: "The data volume of shop-0 of a/shop has 10% left.", runbook: "docs/runbook.md#howdahvolumefilling"}
      - {eval_time: 11m, alertname: HowdahVolumeFull}
      - eval_time: 14m
        alertname: HowdahVolumeFull
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop, member: shop-0, volume: data}
            exp_annotations: {summary: "The data volume of shop-0 of a/shop has only 2% left.", runbook: "docs/runbook.md#howdahvolumefull"}

  - name: wraparound of multixacts alone
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_transaction_id_age{namespace="a", postgresql="shop", member="shop-0", database="one"}', values: 1000x16}
      - {series: 'howdah_postgres_transaction_id_age{namespace="b", postgresql="shop", member="shop-0", database="one"}', values: 200000000x16}
      - {series: 'howdah_postgres_multixact_id_age{namespace="a", postgresql="shop", member="shop-0", database="one"}', values: 1100000000x16}
      - {series: 'howdah_postgres_multixact_id_age{namespace="b", postgresql="shop", member="shop-0", database="one"}', values: 0x16}
    alert_rule_test:
      - eval_time: 16m
        alertname: HowdahWraparoundNear
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop, database: one}
            exp_annotations: {summary: "Database one of a/shop has used half of its transaction ids without a freeze.", runbook: "docs/runbook.md#howdahwraparoundnear"}

  - name: a long transaction
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_oldest_transaction_seconds{namespace="a", postgresql="shop", member="shop-0"}', values: 25200x6}
      - {series: 'howdah_postgres_oldest_transaction_seconds{namespace="b", postgresql="shop", member="shop-0"}', values: 60x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: HowdahLongTransaction
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, member: shop-0}
            exp_annotations: {summary: "A transaction on shop-0 of a/shop has been open for 7h 0m 0s.", runbook: "docs/runbook.md#howdahlongtransaction"}

  - name: a slot that grows and is then lost, but not Howdah's own
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_slot_retained_bytes{namespace="a", postgresql="shop", member="shop-0", slot="feed"}', values: 2000000000x9 0x9}
      - {series: 'howdah_postgres_slot_lost{namespace="a", postgresql="shop", member="shop-0", slot="feed"}', values: 0x9 1x9}
      - {series: 'howdah_postgres_slot_retained_bytes{namespace="b", postgresql="shop", member="shop-0", slot="howdah_shop_1"}', values: 2000000000x19}
    alert_rule_test:
      - eval_time: 16m
        alertname: HowdahSlotRetainsWAL
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, slot: feed}
            exp_annotations: {summary: "The consumer of slot feed of a/shop is far behind.", runbook: "docs/runbook.md#howdahslotretainswal"}

  - name: a commit's wait is cancelled
    interval: 1m
    input_series:
      - {series: 'howdah_cancelled_commit_waits_total{namespace="a", postgresql="shop", member="shop-0"}', values: 0 1x20}
      - {series: 'howdah_cancelled_commit_waits_total{namespace="b", postgresql="shop", member="shop-0"}', values: 3x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: HowdahCommitWaitCancelled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "A commit on a/shop reported success before a standby had it.", runbook: "docs/runbook.md#howdahcommitwaitcancelled"}
      - {eval_time: 20m, alertname: HowdahCommitWaitCancelled}

  - name: a new checksum failure
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_checksum_failures_total{namespace="a", postgresql="shop", member="shop-0", database="one"}', values: 0 1 1}
      - {series: 'howdah_postgres_checksum_failures_total{namespace="b", postgresql="shop", member="shop-0", database="one"}', values: 3x2}
    alert_rule_test:
      - eval_time: 2m
        alertname: HowdahChecksumFailure
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop, member: shop-0}
            exp_annotations: {summary: "shop-0 of a/shop has read a damaged page.", runbook: "docs/runbook.md#howdahchecksumfailure"}

  - name: a storage fails
    interval: 1m
    input_series:
      - {series: 'howdah_archive_failing{namespace="a", postgresql="shop", member="shop-0", storage="main"}', values: 1x40}
      - {series: 'howdah_archive_failing{namespace="b", postgresql="shop", member="shop-0", storage="main"}', values: 0x40}
      - {series: 'howdah_restorable_to_timestamp_seconds{namespace="a", postgresql="shop", member="shop-0", storage="main"}', values: 0x40}
      - {series: 'howdah_restorable_to_timestamp_seconds{namespace="b", postgresql="shop", member="shop-0", storage="main"}', values: 0+60x40}
    alert_rule_test:
      - eval_time: 6m
        alertname: HowdahArchiveFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, storage: main}
            exp_annotations: {summary: "a/shop cannot use the storage main, and WAL piles up.", runbook: "docs/runbook.md#howdaharchivefailing"}
      - {eval_time: 30m, alertname: HowdahArchiveBehind}
      - eval_time: 40m
        alertname: HowdahArchiveBehind
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop, storage: main}
            exp_annotations: {summary: "The storage main lacks the last 40m 0s of a/shop.", runbook: "docs/runbook.md#howdaharchivebehind"}

  - name: a storage stays down across a change of leader and a restart of the agent
    interval: 1m
    input_series:
      - {series: 'howdah_archive_failing{namespace="a", postgresql="shop", member="shop-0", storage="main"}', values: 1x15 stale}
      - {series: 'howdah_archive_failing{namespace="a", postgresql="shop", member="shop-1", storage="main"}', values: 0x16 1x15 stale 0 1x5 0x5}
      - {series: 'howdah_archive_failing{namespace="b", postgresql="shop", member="shop-0", storage="main"}', values: 1x20 0x25}
    alert_rule_test:
      - {eval_time: 29m, alertname: HowdahArchiveDown}
      - eval_time: 34m
        alertname: HowdahArchiveDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop, storage: main}
            exp_annotations: {summary: "a/shop has not been able to use the storage main for half an hour.", runbook: "docs/runbook.md#howdaharchivedown"}
      - {eval_time: 45m, alertname: HowdahArchiveDown}

  - name: an old backup
    interval: 1m
    input_series:
      - {series: 'howdah_backup_last_success_timestamp_seconds{namespace="a", postgresql="shop", member="shop-0", storage="main"}', values: -700000x365}
      - {series: 'howdah_backup_last_success_timestamp_seconds{namespace="b", postgresql="shop", member="shop-0", storage="main"}', values: -86400x365}
    alert_rule_test:
      - eval_time: 361m
        alertname: HowdahBackupOld
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, storage: main}
            exp_annotations: {summary: "The storage main has no backup of a/shop from the last eight days.", runbook: "docs/runbook.md#howdahbackupold"}

  - name: archive_command
    interval: 1m
    input_series:
      - {series: 'howdah_postgres_archive_command_failing{namespace="a", postgresql="shop", member="shop-0"}', values: 1x11}
      - {series: 'howdah_postgres_archive_command_failing{namespace="b", postgresql="shop", member="shop-0"}', values: 0x11}
    alert_rule_test:
      - eval_time: 11m
        alertname: HowdahArchiveCommandFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "The archive_command of a/shop fails, and WAL piles up.", runbook: "docs/runbook.md#howdaharchivecommandfailing"}

  - name: poolers
    interval: 1m
    input_series:
      - {series: 'howdah_pooler_up{namespace="a", postgresql="shop", pod="shop-pooler-5d8f-aaaaa"}', values: 0x6}
      - {series: 'howdah_pooler_up{namespace="b", postgresql="shop", pod="shop-pooler-5d8f-aaaaa"}', values: 0x6}
      - {series: 'howdah_pooler_up{namespace="b", postgresql="shop", pod="shop-pooler-5d8f-bbbbb"}', values: 1x6}
      - {series: 'howdah_pooler_up{namespace="a", postgresql="shop", pod="shop-pooler-repl-7c9b-ccccc"}', values: 1x6}
      - {series: 'howdah_pooler_waiting_clients{namespace="a", postgresql="shop", database="one"}', values: 4x6}
      - {series: 'howdah_pooler_waiting_clients{namespace="b", postgresql="shop", database="one"}', values: 4 0x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: HowdahPoolerDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop, pooler: shop-pooler}
            exp_annotations: {summary: "No pod of the pooler a/shop-pooler answers.", runbook: "docs/runbook.md#howdahpoolerdown"}
      - eval_time: 6m
        alertname: HowdahPoolerClientsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, database: one}
            exp_annotations: {summary: "Clients of database one of a/shop wait in the pooler.", runbook: "docs/runbook.md#howdahpoolerclientswaiting"}

  - name: a stalled cluster loses its pods
    interval: 1m
    input_series:
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="a", postgresql="shop", phase="Stalled"}', values: 1x3}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="a", postgresql="shop", condition="Ready", reason="PodMissing"}', values: 0x3}
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="b", postgresql="shop", phase="Stalled"}', values: 1x3}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="b", postgresql="shop", condition="Ready", reason="Serving"}', values: 1x3}
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="users", postgresql="shop", phase="Stalled"}', values: 1x3}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="users", postgresql="shop", condition="Ready", reason="UsersFailed"}', values: 0x3}
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="asleep", postgresql="shop", phase="Stalled"}', values: 1x3}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="asleep", postgresql="shop", condition="Ready", reason="Hibernated"}', values: 0x3}
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="new", postgresql="shop", phase="Stalled"}', values: 0x3}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="new", postgresql="shop", condition="Ready", reason="PodMissing"}', values: 0x3}
    alert_rule_test:
      - eval_time: 3m
        alertname: HowdahClusterUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop}
            exp_annotations: {summary: "The operator finds that a/shop takes no writes.", runbook: "docs/runbook.md#howdahclusterunavailable"}

  - name: the operator's view has the cluster's namespace
    interval: 1m
    input_series:
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="a", postgresql="shop", phase="Unavailable"}', values: 1x11}
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="b", postgresql="shop", phase="Unavailable"}', values: 0x11}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="a", postgresql="shop", condition="Stalled", reason="InvalidSpec"}', values: 1x11}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="a", postgresql="shop", condition="DrillPassed", reason="DrillFailed"}', values: 0x11}
      - {series: 'howdah_cluster_condition{namespace="howdah-system", postgresql_namespace="b", postgresql="shop", condition="DrillPassed", reason="NotRunYet"}', values: 0x11}
    alert_rule_test:
      - eval_time: 3m
        alertname: HowdahClusterUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, postgresql: shop}
            exp_annotations: {summary: "The operator finds that a/shop takes no writes.", runbook: "docs/runbook.md#howdahclusterunavailable"}
      - eval_time: 11m
        alertname: HowdahClusterStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop, reason: InvalidSpec}
            exp_annotations: {summary: "a/shop needs a person (InvalidSpec).", runbook: "docs/runbook.md#howdahclusterstalled"}
      - eval_time: 1m
        alertname: HowdahDrillFailed
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, postgresql: shop}
            exp_annotations: {summary: "The last restore drill of a/shop failed.", runbook: "docs/runbook.md#howdahdrillfailed"}

  - name: the operator goes
    interval: 1m
    input_series:
      - {series: 'howdah_term{namespace="a", postgresql="shop", member="shop-0", pod="shop-0"}', values: 1x20}
      - {series: 'howdah_cluster_phase{namespace="howdah-system", postgresql_namespace="a", postgresql="shop", phase="Running"}', values: 1x4 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: HowdahOperatorDown}
      - eval_time: 16m
        alertname: HowdahOperatorDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Howdah's operator is down, or is not scraped.", runbook: "docs/runbook.md#howdahoperatordown"}

  - name: outside Kubernetes there is no namespace, and no operator
    interval: 1m
    input_series:
      - {series: 'howdah_term{postgresql="shop", member="m0"}', values: 1x20}
      - {series: 'howdah_commits_blocked{postgresql="shop", member="m0"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 16m, alertname: HowdahOperatorDown}
      - eval_time: 1m
        alertname: HowdahCommitsBlocked
        exp_alerts:
          - exp_labels: {severity: critical, postgresql: shop}
            exp_annotations: {summary: "Commits on /shop wait, because too few standbys are connected.", runbook: "docs/runbook.md#howdahcommitsblocked"}
