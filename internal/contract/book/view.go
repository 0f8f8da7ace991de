package book

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// View is what one member sees.
type View struct {
	Now     time.Time
	Cluster report.Cluster
	Plan    Plan
	// Storages names those of its own configuration.
	Storages []string
}

func (v View) peer(name string) report.Peer {
	at := slices.IndexFunc(v.Cluster.Members, func(p report.Peer) bool { return p.Name == name })
	if at < 0 {
		return report.Peer{}
	}
	return v.Cluster.Members[at]
}

// keepsUp reports whether a member is a standby that is not behind.
func (v View) keepsUp(p report.Peer) bool {
	leader := v.peer(v.Cluster.Self.Leader)
	streams := p.Heard && !p.Arbiter && p.Role == report.Standby && p.Streaming
	return streams && leader.Written < p.Replayed+WorkerLag
}

// choose prefers a standby that is not behind, to spare the primary. It gives no name if nobody fits.
func (v View) choose(fits func(report.Peer) bool) string {
	for _, p := range v.Cluster.Members {
		if v.keepsUp(p) && fits(p) {
			return p.Name
		}
	}
	if leader := v.peer(v.Cluster.Self.Leader); leader.Heard && fits(leader) {
		return leader.Name
	}
	return ""
}

func (v View) restorer(isEquipped func(report.Peer) bool) string {
	mayLead := func(p report.Peer) bool { return p.Heard && !p.Arbiter && !p.NeverLead && isEquipped(p) }
	if name := v.choose(mayLead); name != "" {
		return name
	}
	// A restore is most needed when nothing serves.
	if at := slices.IndexFunc(v.Cluster.Members, mayLead); at >= 0 {
		return v.Cluster.Members[at].Name
	}
	return ""
}
