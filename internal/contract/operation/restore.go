package operation

import (
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Restore takes the whole cluster back to a target, in place. It is bound to Sequence, which
// the cluster's record holds once that has happened. The operation's Member does it, and then leads.
type Restore struct {
	Sequence uint64 `json:"sequence"`
	Storage  string `json:"storage,omitempty"`
	Target   Target `json:"target,omitzero"`
	// Asked is the time up to which the archive is brought before the restore reads it.
	Asked time.Time `json:"asked"`
}

// Target is a point to restore to. With no time, LSN or name it is the latest.
type Target struct {
	// Archive, if not empty, is the only one to look in.
	Archive string    `json:"archive,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	LSN     ha.LSN    `json:"lsn,omitempty"`
	Name    string    `json:"name,omitempty"`
}

// The steps of a restore.
const (
	// Staging builds the restored data beside the present data, while the cluster serves.
	Staging Step = "Staging"
	// TakingOver stops the primary, archives its last WAL and elects the member.
	TakingOver Step = "TakingOver"
)

// Kind implements Parameters.
func (Restore) Kind() Kind { return KindRestore }

// Order is the name under which the member reports its work.
func (r Restore) Order() string { return strconv.FormatUint(r.Sequence, 10) }

// Work gives what the operation's member has reported of it, which may be nothing.
func (r Restore) Work(o Operation, facts Facts) report.Work {
	work := facts.Members[o.Member].Report.Restore
	if work.Order != r.Order() {
		return report.Work{}
	}
	return work
}

func (r Restore) achieved(_ Operation, facts Facts) bool { return facts.Restores == r.Sequence }

// proceed follows the member, which begins again after a crash or a lost election.
func (r Restore) proceed(o Operation, facts Facts, _ bool) Progress {
	switch work := r.Work(o, facts); {
	case work.Order == "":
		return o.run("")
	case work.Failure != "":
		return o.end(Failed, work.Failure)
	case work.Backup != nil:
		return o.run(TakingOver)
	}
	return o.run(Staging)
}
