package operation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Restart restarts PostgreSQL in place. It is bound to the postmasters that it is to end.
type Restart struct {
	// Member is empty for a rolling restart of all.
	Member string `json:"member,omitempty"`
	// Postmasters are as in a report's Started.
	Postmasters []string `json:"postmasters"`
	// If is judged once, when a restart of one member is due.
	If Conditions `json:"if,omitzero"`
}

// Stopping is the step of a restart from when a member has begun to stop its postmaster.
const Stopping Step = "Stopping"

// ConditionsUnmet is why a restart is skipped whose conditions do not hold.
const ConditionsUnmet = "restart conditions are not satisfied"

// Kind implements Parameters.
func (Restart) Kind() Kind { return KindRestart }

// Ends reports whether a postmaster is one of those that are to be restarted.
func (r Restart) Ends(postmaster string) bool {
	return postmaster != "" && slices.Contains(r.Postmasters, postmaster)
}

// achieved waits to see other postmasters serve. An agent that has just started reports
// none for a moment, though the old one still runs.
func (r Restart) achieved(_ Operation, facts Facts) bool {
	for name, member := range facts.Members {
		isMeant := r.Member == "" || r.Member == name
		postmaster := member.Report.Started
		isRestarted := member.Report.Serves() && postmaster != "" && !r.Ends(postmaster)
		if isMeant && !isRestarted {
			return false
		}
	}
	return true
}

func (r Restart) proceed(o Operation, facts Facts, _ bool) Progress {
	if o.Phase == Pending && r.If != (Conditions{}) {
		member := facts.Members[r.Member]
		if !member.Report.Serves() {
			return wait("PostgreSQL is not running")
		}
		if r.If.Unpaused && member.Report.Paused {
			return o.end(Skipped, "the cluster is paused")
		}
		if !r.If.HoldFor(member) {
			return o.end(Skipped, ConditionsUnmet)
		}
	}
	for _, member := range facts.Members {
		if r.Ends(member.Report.Started) && member.Report.Reason == string(ha.ReasonStopping) {
			return o.run(Stopping)
		}
	}
	return o.run(o.Step)
}

// RestartMishap compares a member's views from before and after its restart. It says how that
// was more than a restart in place, or returns nil.
func RestartMishap(before, after *report.Cluster) error {
	was, is := &before.Self, &after.Self
	var happened []string
	if after.Crashed != "" && after.Crashed == was.Started {
		happened = append(happened, "PostgreSQL did not shut down cleanly, and needed crash recovery")
	}
	if is.Rejected != "" && was.Rejected == "" {
		happened = append(happened, is.Rejected+", so it has its last good settings")
	}
	if was.Leads() && is.Term > was.Term {
		outcome := "there is no leader yet"
		if is.Leader != "" {
			outcome = fmt.Sprintf("%s leads in term %d", is.Leader, is.Term)
		}
		happened = append(happened, "an election was held, which empties unlogged tables, and "+outcome)
	}
	if len(happened) == 0 {
		return nil
	}
	return fmt.Errorf("this was no clean restart in place: %s", strings.Join(happened, "; "))
}

// Conditions are what must be true of a member for it to be restarted. The zero value always holds.
type Conditions struct {
	Role Role `json:"role,omitempty"`
	// OlderThan is a version of PostgreSQL, such as 17.2.
	OlderThan string `json:"olderThan,omitempty"`
	// SettingsWait asks for a setting that waits for a restart.
	SettingsWait bool `json:"settingsWait,omitempty"`
	// Unpaused asks for a cluster that is not paused.
	Unpaused bool `json:"unpaused,omitempty"`
}

// Role is a member's, in the words of the HTTP API.
type Role string

// The roles. Master is an older word for Primary.
const (
	Primary       Role = "primary"
	Master        Role = "master"
	StandbyLeader Role = "standby_leader"
	Replica       Role = "replica"
)

func (r Role) isThatOf(member *report.Member) bool {
	switch {
	case member.Role == report.Primary:
		return r == Primary || r == Master
	case member.Leads():
		return r == StandbyLeader
	}
	return r == Replica
}

// HoldFor reports whether a member meets every condition.
func (c Conditions) HoldFor(member Member) bool {
	hasRole := c.Role == "" || c.Role.isThatOf(&member.Report)
	isOlder := c.OlderThan == "" || member.ServerVersion < VersionNumber(c.OlderThan)
	hasWaitingSettings := !c.SettingsWait || len(member.Report.PendingRestart) > 0
	isUnpaused := !c.Unpaused || !member.Report.Paused
	return hasRole && isOlder && hasWaitingSettings && isUnpaused
}

// VersionNumber turns 17.2 into 170002, and any other form into 0.
func VersionNumber(text string) int {
	var major, minor int
	if _, err := fmt.Sscanf(text, "%d.%d", &major, &minor); err != nil {
		return 0
	}
	return major*10000 + minor
}
