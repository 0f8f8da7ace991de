package agent

import (
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/monitor"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/internal/sys/version"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// descs lists all that metrics.Collect may give.
var descs []*prometheus.Desc

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(name, help, labels, nil)
	descs = append(descs, desc)
	return desc
}

var (
	buildDesc     = newDesc("howdah_build_info", "1, with the agent's version.", "howdah_version")
	roleDesc      = newDesc("howdah_role", "1 for the role that the member's PostgreSQL has: primary, standby, starting or stopped. An arbiter has none.", "role")
	reasonDesc    = newDesc("howdah_reason", "1 for what the member does or waits for, as in status. Absent when all is well.", "reason")
	termDesc      = newDesc("howdah_term", "The newest term that the member knows.")
	timelineDesc  = newDesc("howdah_timeline", "The timeline of the member's PostgreSQL, or 0 if it is not running.")
	bornDesc      = newDesc("howdah_initialized", "1 once the cluster has data.")
	leaderDesc    = newDesc("howdah_has_leader", "0 while an election is open.")
	leadingDesc   = newDesc("howdah_leading", "1 on the member that serves as the leader, of a standby cluster too.")
	blockedDesc   = newDesc("howdah_commits_blocked", "1 on a primary whose commits wait, because too few standbys are connected.")
	pausedDesc    = newDesc("howdah_paused", "1 while automatic failover is off.")
	streamingDesc = newDesc("howdah_streaming", "1 for a standby or an arbiter that receives the leader's WAL.")
	membersDesc   = newDesc("howdah_members", "Members that the cluster should have, arbiters included.")
	votersDesc    = newDesc("howdah_voters", "Standbys and arbiters that may acknowledge commits and elect a leader.")
	acksDesc      = newDesc("howdah_required_acks", "Voters that a commit waits for.")
	modeDesc      = newDesc("howdah_durability", "1 for the mode in force: quorum, strict or async.", "mode")
	lagDesc       = newDesc("howdah_replication_lag_bytes", "WAL that a connected standby has yet to replay, as the leader sees it.", "standby")
	restartDesc   = newDesc("howdah_pending_restart_parameters", "Parameters that wait for a restart of PostgreSQL.")
	storeDesc     = newDesc("howdah_store_up", "0 if the member's last request for the record failed.")
	expiryDesc    = newDesc("howdah_certificate_expiry_timestamp_seconds", "When a certificate in use expires: server, server_ca, internal or internal_ca. Of several CAs, the last.", "certificate")
	cancelledDesc = newDesc("howdah_cancelled_commit_waits_total",
		"Commits that reported success although their wait for standbys was cancelled. Absent if PostgreSQL's log does not show them.")

	pendingDesc   = newDesc("howdah_archive_pending_bytes", "WAL that the member keeps until it is in a storage.", "storage")
	failingDesc   = newDesc("howdah_archive_failing", "1 while the member cannot use a storage.", "storage")
	fromDesc      = newDesc("howdah_restorable_from_timestamp_seconds", "The start of the restorable range, on the leader.", "storage")
	toDesc        = newDesc("howdah_restorable_to_timestamp_seconds", "The time up to which every commit is archived, on the leader.", "storage")
	backupDesc    = newDesc("howdah_backup_last_success_timestamp_seconds", "When the newest backup ended, on the leader; 0 if there is none.", "storage")
	drillDesc     = newDesc("howdah_drill_last_success_timestamp_seconds", "When a restore drill last succeeded; 0 if none has.")
	drillTookDesc = newDesc("howdah_drill_duration_seconds", "How long the last successful restore drill took.")
)

type metrics struct {
	agent       *Agent
	registry    *prometheus.Registry
	failovers   *prometheus.CounterVec
	durations   prometheus.Histogram
	phases      *prometheus.HistogramVec
	storeWrites prometheus.Counter
}

// MetricCollectors gives what every agent serves, to be described in the manual.
func MetricCollectors() []prometheus.Collector { return newInstruments().collectors() }

func (m *metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{m, m.failovers, m.durations, m.phases, m.storeWrites}
}

func newInstruments() *metrics {
	buckets := []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60}
	m := &metrics{
		registry: prometheus.NewRegistry(),
		failovers: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "howdah_failovers_total", Help: "Elections that this member has won, switchovers included."}, []string{"cause"}),
		durations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "howdah_failover_duration_seconds", Help: "A histogram of the time from the old leader's last sign of life until this member took writes.", Buckets: buckets}),
		phases: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "howdah_failover_phase_duration_seconds", Help: "A histogram of the parts of that time: detect, fence, choose and promote.", Buckets: buckets}, []string{"phase"}),
		storeWrites: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "howdah_store_writes_total", Help: "Writes that this member has sent to the store."}),
	}
	// A series that appears only with its first event would hide that one from rate().
	for _, cause := range []ha.Cause{ha.CauseLeaderLost, ha.CausePrimaryExited, ha.CausePrimaryHung, ha.CauseLeaderIsolated, ha.CauseSwitchover, ha.CauseForced, ha.CauseStoreLost, ha.CauseRestore, ha.CausePromotion} {
		m.failovers.WithLabelValues(string(cause))
	}
	for phase := range phasesOf(report.Election{}) {
		m.phases.WithLabelValues(phase)
	}
	return m
}

func newMetrics(a *Agent) *metrics {
	m := newInstruments()
	m.agent = a
	// Discovery adds namespace and pod, and many set-ups add cluster.
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"postgresql": a.config.Cluster, "member": a.config.Name}, m.registry)
	labelled.MustRegister(m.collectors()...)
	if !a.Arbiter() {
		volumes := map[string]string{layout.DataVolume: a.config.StateDir}
		if a.config.WALDir != "" {
			volumes[layout.WALVolume] = filepath.Dir(a.config.WALDir)
		}
		labelled.MustRegister(&monitor.Collector{Superuser: a.openServer, Volumes: volumes, Log: a.config.Log})
	}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// openServer gives nil for a server that would only log a refusal.
func (a *Agent) openServer() (*pgx.ConnConfig, error) {
	if role := a.server.View().Role; role != ha.RolePrimary && role != ha.RoleStandby {
		return nil, nil
	}
	return a.server.LocalConfig("postgres")
}

// Register adds a collector to /metrics, with the labels that it has and no others.
// It panics if one of its names is taken.
func (a *Agent) Register(collector prometheus.Collector) { a.metrics.registry.MustRegister(collector) }

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
}

func phasesOf(e report.Election) map[string]time.Duration {
	return map[string]time.Duration{"detect": e.Detect, "fence": e.Fence, "choose": e.Choose, "promote": e.Promote}
}

func (m *metrics) observe(election report.Election) {
	var total time.Duration
	for phase, took := range phasesOf(election) {
		m.phases.WithLabelValues(phase).Observe(took.Seconds())
		total += took
	}
	m.durations.Observe(total.Seconds())
	m.failovers.WithLabelValues(election.Cause).Inc()
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range descs {
		out <- desc
	}
}

// Collect asks nothing of PostgreSQL, so a scrape answers even if that hangs.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag := map[bool]float64{true: 1}
	cluster := m.agent.Cluster()
	self := cluster.Self
	if !m.agent.Arbiter() {
		for _, role := range []report.Role{report.Primary, report.Standby, report.Starting, report.Stopped} {
			gauge(roleDesc, flag[self.Role == role], string(role))
		}
		gauge(timelineDesc, float64(self.Timeline))
		gauge(restartDesc, float64(len(self.PendingRestart)))
		count, counted := logging.CancelledWaits(m.agent.config.RunDir)
		if counted && m.agent.server.View().LogsCancelledWaits {
			out <- prometheus.MustNewConstMetric(cancelledDesc, prometheus.CounterValue, float64(count))
		}
	}
	if self.Reason != "" {
		gauge(reasonDesc, 1, self.Reason)
	}
	if cluster.Mode != "" {
		gauge(modeDesc, 1, string(cluster.Mode))
	}
	gauge(buildDesc, 1, version.String())
	gauge(termDesc, float64(self.Term))
	gauge(bornDesc, flag[self.Born])
	gauge(leaderDesc, flag[self.Leader != ""])
	gauge(leadingDesc, flag[self.Leads()])
	gauge(blockedDesc, flag[self.Leads() && !self.Follows && !self.Leading.Commits])
	gauge(pausedDesc, flag[self.Paused])
	gauge(streamingDesc, flag[self.Streaming])
	gauge(acksDesc, float64(cluster.Acks))
	gauge(membersDesc, float64(len(cluster.Members)))
	var voters float64
	for _, member := range cluster.Members {
		voters += flag[member.Voter]
	}
	gauge(votersDesc, voters)
	reached, _ := ask(m.agent, func() bool { return m.agent.lanes.storeFailure == "" })
	gauge(storeDesc, flag[reached])
	for standby, lag := range cluster.Lag {
		gauge(lagDesc, float64(lag), standby)
	}
	keys, _ := ask(m.agent, func() [2]desired.KeyPair { return [2]desired.KeyPair{m.agent.served, m.agent.state.Internal} })
	for name, text := range map[string]string{"server": keys[0].Cert, "server_ca": keys[0].CA, "internal": keys[1].Cert, "internal_ca": keys[1].CA} {
		certificates := pki.Certificates(text)
		if len(certificates) == 0 {
			continue
		}
		expiry := certificates[0].NotAfter
		if strings.HasSuffix(name, "_ca") {
			expiry = pki.LastExpiry(certificates)
		}
		gauge(expiryDesc, float64(expiry.Unix()), name)
	}
	backups, _ := ask(m.agent, m.agent.backupMetrics)
	for _, metric := range backups {
		out <- metric
	}
}

func (a *Agent) backupMetrics() (all []prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
	}
	seconds := func(at time.Time) float64 { return float64(max(at.Unix(), 0)) }
	for _, storage := range a.state.Backup.Storages {
		account := a.results.archives[storage.Name]
		gauge(pendingDesc, float64(a.view.Unarchived[layout.ArchiveSlot(storage.Name)]), storage.Name)
		gauge(failingDesc, float64(min(len(account.Failure), 1)), storage.Name)
		if account.Survey == nil || a.reported.Role != report.Primary {
			continue
		}
		if gauge(backupDesc, seconds(account.Survey.Newest), storage.Name); !account.Survey.From.IsZero() {
			gauge(fromDesc, seconds(account.Survey.From), storage.Name)
			gauge(toDesc, seconds(account.Reached), storage.Name)
		}
	}
	if drill := a.state.Orders.Drill; drill.Storage != "" {
		gauge(drillDesc, seconds(drill.Succeeded))
		gauge(drillTookDesc, drill.Took.Seconds())
	}
	return all
}
