package book

import (
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Drill is how the restore drills are going.
type Drill struct {
	// Member is set while it is to restore Archive, in the drill that began at Started.
	Member  string    `json:"member,omitempty"`
	Archive string    `json:"archive,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Ended is when the last one did, and Failure says why it failed, if it did.
	Ended   time.Time `json:"ended,omitzero"`
	Failure string    `json:"failure,omitempty"`
	// These are of the last that succeeded.
	Succeeded time.Time     `json:"succeeded,omitzero"`
	Took      time.Duration `json:"took,omitempty"`
	Verified  string        `json:"verified,omitempty"`
}

// plan begins the first drill after the first backup, and gives one whose member has gone to another.
func (d *Drill) plan(v View, isEquipped func(report.Peer) bool) {
	plan := v.Plan.Drill
	if plan == nil {
		d.Member = ""
		return
	}
	account := v.Cluster.Self.Archive(plan.Storage)
	restorable := account.Survey != nil && !account.Survey.From.IsZero()
	due := d.Member == "" && (d.Started.IsZero() || !plan.Cron.Next(d.Started).After(v.Now))
	abandoned := d.Member != "" && !v.peer(d.Member).Heard
	if restorable && (due || abandoned) {
		d.Member = v.choose(isEquipped)
		d.Archive = account.ID
		d.Started = v.Now
	}
}

// End takes the result of the drill that began at a time, unless another has begun since.
func (d *Drill) End(started, now time.Time, result report.Work) {
	if d.Member == "" || !d.Started.Equal(started) {
		return
	}
	d.Member = ""
	d.Ended = now
	d.Failure = result.Failure
	if result.Failure == "" {
		d.Succeeded = now
		d.Took = now.Sub(started)
		d.Verified = result.Backup.ID
	}
}

func (d Drill) order(plan DrillPlan) desired.Drill {
	order := desired.Drill{
		Storage:   plan.Storage,
		Archive:   d.Archive,
		Database:  plan.Database,
		Query:     plan.Query,
		Verified:  d.Verified,
		Succeeded: d.Succeeded,
		Took:      d.Took,
	}
	if d.Failure != "" {
		order.Failed = d.Ended
	}
	return order
}
