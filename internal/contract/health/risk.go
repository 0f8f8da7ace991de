package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Risk says what would happen if the leader were lost now.
type Risk struct {
	// Automatic is true if another member would take over by itself.
	Automatic bool `json:"automatic"`
	// LosesBytes is the acknowledged WAL that a failover would lose, forced if it is
	// not automatic. It is absent if that is not known.
	LosesBytes *int64 `json:"losesBytes,omitempty"`
	// Readiest is the standby that could take over soonest. TakeoverSeconds is what its replay and
	// promotion would take, once the loss has been noticed. Both are absent if the leader has not said.
	Readiest        string   `json:"readiest,omitempty"`
	TakeoverSeconds *float64 `json:"takeoverSeconds,omitempty"`
	Summary         string   `json:"summary"`
}

// withTakeover adds how long a failover would take, if there would be one and the leader knows.
func (r Risk) withTakeover(leader *report.Cluster) Risk {
	if !r.Automatic || leader == nil || leader.Readiest == "" || leader.Self.Leading == nil {
		return r
	}
	seconds := leader.Self.Leading.TakeoverSeconds
	r.Readiest = leader.Readiest
	r.TakeoverSeconds = &seconds
	if seconds < 1 {
		r.Summary += "; " + r.Readiest + " could take over in under a second"
		return r
	}
	about := time.Duration(seconds * float64(time.Second)).Round(time.Second)
	r.Summary += fmt.Sprintf("; %s would need about %s to take over", r.Readiest, about)
	return r
}

func (s *Status) risk() Risk {
	best := s.Successor()
	switch {
	case len(s.Members) == 0:
		return Risk{}
	case s.Leader == "":
		return Risk{Summary: "there is no leader to lose"}
	case len(s.Members) == 1:
		return Risk{Summary: "none is possible: " + s.Leader + " has the only copy"}
	case best.Name == "":
		return Risk{Summary: "none is possible: no standby that may lead is known to run"}
	case s.Follows:
		return Risk{Automatic: !s.Paused, Summary: "between this site's own members would only move the stream"}
	case s.Paused:
		return Risk{Summary: "would not happen: the cluster is paused"}
	case s.Member(s.Leader).Reason == Reason(report.ReasonCannotObserve):
		return Risk{Summary: "has an unknown outcome: the agent of " + s.Leader + " cannot query its PostgreSQL"}
	case !slices.ContainsFunc(s.Members, s.hasRehearsed):
		return Risk{Summary: "may fail: every standby that could lead has a fault, which the findings name"}
	}
	return s.riskOfElection(best)
}

// riskOfElection says how an election would go, if best is the member with the most WAL.
func (s *Status) riskOfElection(best Member) Risk {
	var present, absent []string
	for _, m := range s.Members {
		if m.Voter && m.Heard {
			present = append(present, m.Name)
		} else if m.Voter {
			absent = append(absent, m.Name)
		}
	}
	voters := len(present) + len(absent)
	// Each commit is on Acks voters. So it takes this many to be sure that one of them has it.
	needed := max(1, voters-s.Acks+1)

	gap := s.gap(best)
	loss := "the commits that " + best.Name + " lacks"
	if gap != nil {
		loss += ", now " + Bytes(*gap) + " of WAL"
	}
	switch {
	case s.Mode == ha.ModeAsync && len(present) > 0:
		return Risk{Automatic: true, LosesBytes: gap, Summary: "would lose " + loss}
	case s.Acks == 0 || voters == 0:
		summary := fmt.Sprintf("would wait for %s, which commits alone; a forced one would lose %s", s.Leader, loss)
		return Risk{LosesBytes: gap, Summary: summary}
	case len(present) < needed:
		awaited := strings.Join(absent, ", ") + " or " + s.Leader
		return Risk{LosesBytes: gap, Summary: "would wait for " + awaited + "; a forced one could lose " + loss}
	case s.weakenings() != "":
		return Risk{Automatic: true, Summary: "could lose acknowledged commits: " + s.weakenings()}
	}
	return Risk{Automatic: true, LosesBytes: new(int64(0)), Summary: "would lose no acknowledged commit"}
}

// awaitingStore amends a risk if no member that could take over reaches the store.
func (s *Status) awaitingStore(r Risk) Risk {
	failoverPossible := s.Leader != "" && !s.Paused && slices.ContainsFunc(s.Members, s.maySucceed)
	reachesStore := func(m Member) bool {
		return s.maySucceed(m) && m.StoreFailure == "" && m.Notice(report.StoreRefusesWrites) == ""
	}
	if !failoverPossible || slices.ContainsFunc(s.Members, reachesStore) {
		return r
	}
	r.Automatic = false
	r.Summary = "would wait for the store; with that back, it " + r.Summary
	return r
}

func (s *Status) maySucceed(m Member) bool {
	mayLead := !m.NeverLead && !m.Arbiter
	hasData := m.Role == report.Standby || m.Written != 0
	return m.Name != s.Leader && m.Heard && mayLead && hasData
}

// hasRehearsed reports whether a member may succeed the leader, and has found nothing in the way of that.
func (s *Status) hasRehearsed(m Member) bool {
	broken := m.Reason == reasonCannotStart || m.Reason == Reason(report.ReasonCannotObserve)
	return s.maySucceed(m) && !broken && m.Notice(report.CannotTakeOver) == ""
}

// Successor gives the member with the most WAL among those that could be made
// the leader, or the zero value.
func (s *Status) Successor() (best Member) {
	for _, m := range s.Members {
		sortsBetter := m.Position() == best.Position() && best.SortsDifferently() && !m.SortsDifferently()
		if s.maySucceed(m) && (best.Name == "" || m.Position().After(best.Position()) || sortsBetter) {
			best = m
		}
	}
	return best
}

// gap is the WAL that the leader has and a member lacks, if that is known.
func (s *Status) gap(m Member) *int64 {
	leader := s.Member(s.Leader)
	if !leader.Heard || m.Written == 0 || leader.Timeline != m.Timeline {
		return nil
	}
	return new(max(0, int64(leader.Written)-int64(m.Written)))
}

// ForcedLoss says what is put at risk by making a member the leader by force.
func (s *Status) ForcedLoss(name string) string {
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }

	m := s.Member(name)
	say("This makes %s the leader even if it lacks acknowledged commits. Those are lost for good.", name)
	if m.Written != 0 {
		say("%s has WAL up to %s. It first fetches more from any member that it can reach.", name, m.Position())
	}
	for _, other := range s.Members {
		if other.Name == name || other.Heard {
			continue
		}
		knownAhead := m.Written != 0 && other.Timeline == m.Timeline && other.Written > m.Written
		if knownAhead {
			ahead := Bytes(int64(other.Written - m.Written))
			say("%s is away, and had %s more when it was last heard.", other.Name, ahead)
		} else {
			say("%s is away, and may have more.", other.Name)
		}
	}
	if slices.ContainsFunc(s.Members, func(other Member) bool { return !other.Heard }) {
		say("If the last leader is away, the promotion first waits for its lease to end.")
	}
	if m.SortsDifferently() {
		say("%s.", m.Notice(report.CollationMismatch))
	}
	if s.Leader != "" {
		say("%s still serves as the leader: a switchover would lose no commit.", s.Leader)
	}
	return strings.Join(lines, "\n")
}

// Discardable returns nil only if a sound leader has all that a member's data is good for.
func (s *Status) Discardable(name string) error {
	leader := s.Member(s.Leader)
	// A leader that only waits for standbys has sound data, and a new standby is what it needs.
	leaderSound := leader.Heard && (leader.Reason == "" || leader.Reason == ReasonWaitingForStandbys)
	hasCopy := slices.ContainsFunc(s.Members, func(m Member) bool { return m.Streaming && !m.Arbiter })
	switch {
	case s.Follows && s.SourceLag != nil && s.SourceLag.Failure == "" && (name != s.Leader || !hasCopy):
		// The member copies the source, which answers.
		return nil
	case s.Leader == "":
		return fmt.Errorf("there is no leader, so %s may hold the only good copy", name)
	case s.Leader == name && !hasCopy:
		return fmt.Errorf("%s is the leader, and holds the only good copy", name)
	case s.Leader == name:
		return fmt.Errorf("%s is the leader; switch over first", name)
	case !leaderSound:
		return fmt.Errorf("the leader %s is in trouble (%s), so %s may hold the only good copy",
			s.Leader, leader.Message, name)
	}
	return nil
}

// Bytes spells a size for people.
func Bytes(size int64) string {
	if size < 1024 {
		return fmt.Sprintf("%d B", size)
	}
	value, unit := float64(size)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
