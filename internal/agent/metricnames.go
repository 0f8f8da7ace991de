package agent

import "github.com/prometheus/client_golang/prometheus"

// descs lists all that metrics.Collect may give.
var descs []*prometheus.Desc

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(name, help, labels, nil)
	descs = append(descs, desc)
	return desc
}

var (
	buildDesc = newDesc("howdah_build_info",
		"1, with the agent's version.",
		"howdah_version")
	roleDesc = newDesc("howdah_role",
		"1 for the role that the member's PostgreSQL has: primary, standby, starting or stopped. It is aside "+
			"on the side of an online upgrade that does not serve. An arbiter "+
			"has none.",
		"role")
	reasonDesc = newDesc("howdah_reason",
		"1 for what the member does or waits for, as in status. Absent when all is well.",
		"reason")
	termDesc = newDesc("howdah_term",
		"The newest term that the member knows.")
	timelineDesc = newDesc("howdah_timeline",
		"The timeline of the member's PostgreSQL, or 0 if it is not running.")
	bornDesc = newDesc("howdah_initialized",
		"1 once the cluster has data.")
	leaderDesc = newDesc("howdah_has_leader",
		"0 while an election is open.")
	leadingDesc = newDesc("howdah_leading",
		"1 on the member that serves as the leader, of a standby cluster too.")
	blockedDesc = newDesc("howdah_commits_blocked",
		"1 on a primary whose commits wait, because too few standbys are connected or the checkpointer holds them.")
	takeoverDesc = newDesc("howdah_takeover_seconds",
		"On the leader, the replay and promotion that its readiest standby would need now. Absent if none could lead.")
	readyDesc = newDesc("howdah_failover_ready",
		"1 on a standby that could take over at once if the leader's node were lost now, and has passed its "+
			"rehearsals. Absent on the leader, and on a member that may not lead.")
	pausedDesc = newDesc("howdah_paused",
		"1 while automatic failover is off.")
	streamingDesc = newDesc("howdah_streaming",
		"1 for a standby or an arbiter that receives the leader's WAL.")
	membersDesc = newDesc("howdah_members",
		"Members that the cluster should have, arbiters included.")
	votersDesc = newDesc("howdah_voters",
		"Standbys and arbiters that may acknowledge commits and elect a leader.")
	acksDesc = newDesc("howdah_required_acks",
		"Voters that a commit waits for.")
	modeDesc = newDesc("howdah_durability",
		"1 for the mode in force: quorum, strict or async.",
		"mode")
	lagDesc = newDesc("howdah_replication_lag_bytes",
		"WAL that a connected standby has yet to replay, as the leader sees it.",
		"standby")
	sourceUpDesc = newDesc("howdah_source_up",
		"On the leader of a standby cluster, 1 if its source has answered the last look.")
	sourceLagDesc = newDesc("howdah_source_lag_bytes",
		"WAL that the leader of a standby cluster has yet to replay, of what its source had when it last answered.")
	sourceUnreceivedDesc = newDesc("howdah_source_unreceived_bytes",
		"The part of that which has not arrived, and which a promotion would lose if the source were lost now.")
	sourceAgeDesc = newDesc("howdah_source_lag_seconds",
		"How old the data on the leader of a standby cluster may be. It grows while the source does not answer.")
	restartDesc = newDesc("howdah_pending_restart_parameters",
		"Parameters that wait for a restart of PostgreSQL.")
	storeDesc = newDesc("howdah_store_up",
		"0 if the member's last request for the record failed.")
	expiryDesc = newDesc("howdah_certificate_expiry_timestamp_seconds",
		"When a certificate in use expires: server, server_ca, internal or internal_ca. Of several CAs, the "+
			"last.",
		"certificate")
	cancelledDesc = newDesc("howdah_cancelled_commit_waits_total",
		"Commits that reported success although their wait for standbys was cancelled. Absent if PostgreSQL's"+
			" log does not show them.")

	pendingDesc = newDesc("howdah_archive_pending_bytes",
		"WAL that the member keeps until it is in a storage.",
		"storage")
	failingDesc = newDesc("howdah_archive_failing",
		"1 while the member cannot use a storage.",
		"storage")
	fromDesc = newDesc("howdah_restorable_from_timestamp_seconds",
		"The start of the restorable range, on the leader.",
		"storage")
	toDesc = newDesc("howdah_restorable_to_timestamp_seconds",
		"The time up to which every commit is archived, on the leader.",
		"storage")
	backupDesc = newDesc("howdah_backup_last_success_timestamp_seconds",
		"When the newest backup ended, on the leader; 0 if there is none.",
		"storage")
	drillDesc = newDesc("howdah_drill_last_success_timestamp_seconds",
		"When a restore drill last succeeded; 0 if none has.")
	drillTookDesc = newDesc("howdah_drill_duration_seconds",
		"How long the last successful restore drill took.")
)
