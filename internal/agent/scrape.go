package agent

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

// stateCollector gives an agent's present state as metrics.
type stateCollector struct {
	agent *Agent
}

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range descs {
		out <- desc
	}
}

// Collect asks nothing of PostgreSQL, so a scrape answers even if that hangs.
func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	a := c.agent
	cluster := a.Cluster()
	var all samples
	all.addCluster(cluster)
	if !a.Arbiter() {
		all.addPostgres(cluster.Self)
		count, counted := logging.CancelledWaits(a.config.RunDir)
		if counted && a.server.View().LogsCancelledWaits {
			all = append(all, prometheus.MustNewConstMetric(cancelledDesc, prometheus.CounterValue, float64(count)))
		}
	}
	served, _ := ask(a, func() desired.KeyPair { return a.served })
	all.addExpiry("server", served)
	internal, _ := ask(a, func() desired.KeyPair { return a.state.Internal })
	all.addExpiry("internal", internal)
	storeUp, _ := ask(a, func() bool { return a.failures.store == "" })
	all.flag(storeDesc, storeUp)
	readiness, _ := ask(a, a.readinessSamples)
	backups, _ := ask(a, a.backupSamples)
	for _, metric := range slices.Concat(all, readiness, backups) {
		out <- metric
	}
}

// samples are the values of one scrape.
type samples []prometheus.Metric

func (s *samples) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func (s *samples) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

// timestamp gives 0 for the zero time.
func (s *samples) timestamp(desc *prometheus.Desc, at time.Time, labels ...string) {
	s.gauge(desc, float64(max(at.Unix(), 0)), labels...)
}

func (s *samples) addCluster(cluster report.Cluster) {
	self := cluster.Self
	if self.Reason != "" {
		s.gauge(reasonDesc, 1, self.Reason)
	}
	if cluster.Mode != "" {
		s.gauge(modeDesc, 1, string(cluster.Mode))
	}
	s.gauge(buildDesc, 1, version.String())
	s.gauge(termDesc, float64(self.Term))
	s.flag(bornDesc, self.Born)
	s.flag(leaderDesc, self.Leader != "")
	s.flag(leadingDesc, self.Leads())
	s.flag(blockedDesc, self.Leads() && !self.Follows && !self.Leading.Commits)
	if cluster.Readiest != "" {
		s.gauge(takeoverDesc, self.Leading.TakeoverSeconds)
	}
	if self.Leading != nil && self.Leading.Source != nil {
		s.addSource(self.Leading.Source)
	}
	s.flag(pausedDesc, self.Paused)
	s.flag(streamingDesc, self.Streaming && self.Role != report.Aside)
	s.gauge(acksDesc, float64(cluster.Acks))
	s.gauge(membersDesc, float64(len(cluster.Members)))
	voters := 0
	for _, member := range cluster.Members {
		if member.Voter {
			voters++
		}
	}
	s.gauge(votersDesc, float64(voters))
	for standby, lag := range cluster.Lag {
		s.gauge(lagDesc, float64(lag), standby)
	}
}

func (s *samples) addSource(lag *report.SourceLag) {
	s.flag(sourceUpDesc, lag.Failure == "" && !lag.SeenAt.IsZero())
	if lag.Bytes != nil {
		s.gauge(sourceLagDesc, float64(*lag.Bytes))
		s.gauge(sourceUnreceivedDesc, float64(*lag.UnreceivedBytes))
	}
	if lag.Seconds != nil {
		s.gauge(sourceAgeDesc, *lag.Seconds)
	}
}

func (s *samples) addPostgres(self report.Member) {
	for _, role := range []report.Role{report.Primary, report.Standby, report.Starting, report.Stopped, report.Aside} {
		s.flag(roleDesc, self.Role == role, string(role))
	}
	s.gauge(timelineDesc, float64(self.Timeline))
	s.gauge(restartDesc, float64(len(self.PendingRestart)))
}

func (s *samples) addExpiry(name string, keys desired.KeyPair) {
	if chain := pki.Certificates(keys.Cert); len(chain) > 0 {
		s.timestamp(expiryDesc, chain[0].NotAfter, name)
	}
	if authorities := pki.Certificates(keys.CA); len(authorities) > 0 {
		s.timestamp(expiryDesc, pki.LastExpiry(authorities), name+"_ca")
	}
}

// readinessSamples runs in the loop.
func (a *Agent) readinessSamples() (s samples) {
	if !a.machine.Status().NeverLead && a.reported.Leading == nil {
		s.flag(readyDesc, a.readyToTakeOver())
	}
	return s
}

// backupSamples runs in the loop.
func (a *Agent) backupSamples() samples {
	var s samples
	for _, storage := range a.state.Backup.Storages {
		account := a.results.archives[storage.Name]
		s.gauge(pendingDesc, float64(a.view.Unarchived[layout.ArchiveSlot(storage.Name)]), storage.Name)
		s.flag(failingDesc, account.Failure != "", storage.Name)
		if account.Survey == nil || !a.reported.Leads() {
			continue
		}
		s.timestamp(backupDesc, account.Survey.Newest, storage.Name)
		if !account.Survey.From.IsZero() {
			s.timestamp(fromDesc, account.Survey.From, storage.Name)
			s.timestamp(toDesc, account.Reached, storage.Name)
		}
	}
	if drill := a.state.Orders.Drill; drill.Storage != "" {
		s.timestamp(drillDesc, drill.Succeeded)
		s.gauge(drillTookDesc, drill.Took.Seconds())
	}
	return s
}
