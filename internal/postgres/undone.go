package postgres

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// undoneNoticeTime is how long status names a change that was undone.
const undoneNoticeTime = 15 * time.Minute

// undoings holds the last time at which each of some things was undone. A repeat replaces its
// own entry, and so pushes no other out of status.
type undoings struct {
	mutex sync.Mutex
	at    map[string]time.Time
}

type undoing struct {
	what string
	at   time.Time
}

func (u *undoings) note(now time.Time, things ...string) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.at == nil {
		u.at = map[string]time.Time{}
	}
	for _, what := range things {
		u.at[what] = now
	}
}

// recent gives the newest first, and forgets those that are too old.
func (u *undoings) recent(now time.Time) (all []undoing) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	maps.DeleteFunc(u.at, func(_ string, at time.Time) bool { return now.Sub(at) >= undoneNoticeTime })
	for what, at := range u.at {
		all = append(all, undoing{what, at})
	}
	slices.SortFunc(all, func(one, other undoing) int {
		return cmp.Or(other.at.Compare(one.at), cmp.Compare(one.what, other.what))
	})
	return all
}

// undoneNotices puts a time into each message, so that a repeat is a new event. It leaves the
// values of parameters out, which may be secret.
func (s *Server) undoneNotices(now time.Time) (notices []report.Notice) {
	if overrides := s.undoneOverrides.recent(now); len(overrides) > 0 {
		var names []string
		for _, override := range overrides {
			names = append(names, override.what)
		}
		last := overrides[0].at.UTC().Format("2006-01-02T15:04:05.000Z")
		message := fmt.Sprintf("ALTER SYSTEM was undone on %s for %s, last at %s; "+
			"declare parameters in the cluster's configuration", s.Name, report.List(names), last)
		notices = append(notices, report.Notice{Reason: report.AlterSystemUndone, Message: message})
	}
	for _, thing := range s.putBack.recent(now) {
		at := thing.at.UTC().Format(time.RFC3339)
		message := fmt.Sprintf("%s put back what Howdah needs at %s: %s", s.Name, at, thing.what)
		notices = append(notices, report.Notice{Reason: report.PutBack, Message: message})
	}
	return notices
}
