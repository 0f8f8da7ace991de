package api

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// collector gives the patroni_ metrics while they are switched on.
type collector struct {
	handlers *handlers
	member   *agent.Agent
}

// stateNumbers are Patroni's for the states of PostgreSQL.
var stateNumbers = map[string]float64{copying: 4, "running": 5, "starting": 6, "stopped": 12}

// Describe sends nothing, since whether there are any metrics can change.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if c.handlers.Host == nil && !c.member.PatroniMetrics() {
		return
	}
	s := c.handlers.snapshot()
	status := s.describeMember()
	replay := cmp.Or(status.XLog.Replay, &Replay{})
	labels := prometheus.Labels{"scope": s.scope, "name": s.Self.Name}
	emit := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("patroni_"+name, help, nil, labels), kind, value)
	}
	// Patroni calls positions counters, which promtool refuses of names without _total.
	position := func(name, help string, lsn ha.LSN) { emit(prometheus.UntypedValue, name, help, float64(lsn)) }
	gauge := func(name, help string, value float64) { emit(prometheus.GaugeValue, name, help, value) }
	flag := func(name, help string, holds bool) { gauge(name, "1 "+help, map[bool]float64{true: 1}[holds]) }
	seconds := func(at time.Time) float64 { return float64(max(0, at.UnixMilli())) / 1000 }

	gauge("version", "The release of Patroni whose metrics these follow.", apiVersionNumber)
	flag("postgres_running", "if PostgreSQL takes connections.", s.Self.Serves())
	gauge("postgres_state",
		"4 while a standby is copied, 5 while PostgreSQL runs, 6 while it starts, and 12 while it is stopped.",
		stateNumbers[status.State])
	gauge("postmaster_start_time", "When PostgreSQL started.", seconds(s.StartedAt))
	gauge("postgres_server_version", "PostgreSQL's version as a number.", float64(s.ServerVersion))
	gauge("postgres_timeline", "PostgreSQL's timeline.", float64(s.Self.Timeline))
	flag("primary", "on the primary.", s.Self.Role == report.Primary)
	flag("standby_leader", "on the leader of a standby cluster.", s.standbyLeader())
	flag("replica", "on any other member.", status.Role == replicaRole)
	flag("sync_standby", "on a voter, if synchronous_mode is true.", status.SyncStandby)
	flag("quorum_standby", "on a voter otherwise.", status.QuorumStandby)
	position("xlog_location", "The WAL that a primary has written, or 0.", status.XLog.Location)
	position("xlog_received_location", "The WAL that a standby has received, or 0.", replay.Received)
	position("xlog_replayed_location", "The WAL that a standby has replayed, or 0.", replay.Replayed)
	gauge("xlog_replayed_timestamp", "The time of the last commit that a standby has replayed, or 0.",
		seconds(s.ReplayedAt))
	flag("xlog_paused", "while replay is paused.", replay.Paused)
	flag("postgres_streaming", "on a standby that streams.", s.Self.Streaming)
	flag("postgres_in_archive_recovery", "on a standby that does not stream, and has a restore_command.",
		s.replicationState() == inArchiveRecovery)
	flag("cluster_unlocked", "while there is no leader.", status.Unlocked)
	flag("failsafe_mode_enabled", "always: a store outage alone never stops the primary.", true)
	flag("failsafe_member", "once the member has joined the cluster.", s.Self.Born)
	flag("failsafe_mode_is_active", "while the store does not answer and the cluster goes on without it.",
		status.Failsafe)
	gauge("dcs_last_seen", "When the store last answered.", float64(status.StoreSeen))
	flag("pending_restart", "while a setting waits for a restart.", status.PendingRestart)
	flag("is_paused", "while automatic failover is off.", status.Pause)
	gauge("failover_priority", "The member's priority as a candidate; 0 if it may not lead.",
		float64(c.member.Priority()))
}
