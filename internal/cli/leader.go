package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Switchover moves the leader to a standby, or to any if to is empty. It loses no
// commit, but PostgreSQL empties unlogged tables.
func Switchover(ctx context.Context, target Target, t *Terminal, to string) error {
	view, status, err := glance(ctx, target)
	if err == nil && to != "" {
		to, err = memberOf(status, to)
	}
	switch {
	case err != nil:
		return err
	case status.Leader == "":
		return refuse("there is no leader to switch over from; see: howdah explain %s", view.Target)
	case status.Leader == to:
		return t.sayf("%s is the leader already.", to)
	}
	if to == "" && onlySortingDifferently(status) {
		return refuse("every standby that could lead would sort text differently; " +
			"to move there all the same, name one with --to")
	}
	if harm := switchoverHarm(ctx, target, status, to); harm != "" {
		// A script is told and goes on, as the operator does. A person is asked.
		asking := *t
		if _, interactive := terminalOf(t.In); !interactive {
			asking.Yes = true
		}
		_, status, err = confirmFor(ctx, target, &asking, status, harm)
		if err != nil {
			return err
		}
	}
	_, err = moveLeader(ctx, target, t, status, operation.KindSwitchover, to)
	return err
}

// onlySortingDifferently reports whether any switchover would leave a leader whose
// collations are as recorded for one whose collations are not.
func onlySortingDifferently(s *health.Status) bool {
	standbys := slices.DeleteFunc(slices.Clone(s.Members), func(m health.Member) bool {
		return m.Name == s.Leader || !m.Streaming || m.NeverLead || m.Arbiter
	})
	sound := func(m health.Member) bool { return !m.SortsDifferently() }
	return len(standbys) > 0 && sound(s.Member(s.Leader)) && !slices.ContainsFunc(standbys, sound)
}

// switchoverHarm is empty if a switchover is known to cost nothing but the sessions.
func switchoverHarm(ctx context.Context, target Target, s *health.Status, to string) string {
	var lines []string
	if !s.Follows {
		lines = append(lines, unloggedLoss(ctx, target, s))
	}
	if m := s.Member(to); m.SortsDifferently() {
		lines = append(lines, m.Notice(report.CollationMismatch)+".")
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// unloggedLoss has the leader look now, since its status may be some seconds old.
func unloggedLoss(ctx context.Context, target Target, s *health.Status) string {
	var unlogged report.Unlogged
	answer, err := target.get(ctx, s.Leader, report.UnloggedRoute)
	if err == nil {
		err = json.Unmarshal(answer, &unlogged)
	}
	lastKnown := s.Member(s.Leader).Notice(report.UnloggedTables)
	switch {
	case err != nil && lastKnown != "":
		return "As last reported, " + lastKnown + "."
	case err != nil:
		return "This empties all unlogged tables, and " + s.Leader + " could not be asked whether any hold rows."
	case unlogged.Tables != "":
		return "This empties the unlogged tables that hold rows: " + unlogged.Tables + "."
	}
	return ""
}

// FailoverOptions say whom to promote, and at what risk.
type FailoverOptions struct {
	// To is empty for the member with the most WAL.
	To string
	// Force accepts the loss of commits.
	Force bool
	// Alone changes strict mode to quorum, so that the winner commits without standbys.
	Alone bool
}

// Failover makes a member the leader even if it lacks commits.
func Failover(ctx context.Context, target Target, t *Terminal, options FailoverOptions) error {
	to := options.To
	view, status, err := glance(ctx, target)
	switch {
	case err != nil:
		return err
	case status.Follows && status.Leader != "":
		return refuse("%s is a standby cluster; to move its leader use howdah switchover, "+
			"and to have it take writes: howdah promote %s", status.Name, view.Target)
	case !options.Force:
		return refuse("a failover that is safe happens by itself, and one by hand may lose commits: "+
			"give --force, or use: howdah switchover %s", view.Target)
	case to == "" && status.Successor().Written == 0:
		return refuse("no member that may lead is known to have WAL; name one with --to")
	}
	to, err = memberOf(status, cmp.Or(to, status.Successor().Name))
	if err != nil {
		return err
	}
	if to == status.Leader {
		return keepLeader(ctx, target, t, view, status, options.Alone)
	}
	if m := status.Member(to); m.Arbiter || m.NeverLead {
		return refuse("%s may not lead", to)
	}
	loss := status.ForcedLoss(to) + commitsAfterPromotion(status, to, options.Alone)
	view, status, err = confirmFor(ctx, target, t, status, loss)
	if err != nil {
		return err
	}
	mayHaveNoStandby := lacksStandbys(status, to)
	status, err = moveLeader(ctx, target, t, status, operation.KindForcePromote, to)
	if err != nil {
		return err
	}
	if options.Alone || mayHaveNoStandby && offerToGoOnAlone(ctx, t, status) {
		return goOnAlone(ctx, target, t, status)
	}
	return sayIfCommitsWait(t, view, status)
}

// hasLaterLeader does not ask for a leader that commits. A forced one in strict mode may
// never have the standbys for that.
func hasLaterLeader(before, now *health.Status) bool {
	return now.Term > before.Term && now.Leader != "" && !hasFinding(now, health.ReasonNotPublished)
}

func moveLeader(
	ctx context.Context, target Target, t *Terminal, before *health.Status, kind operation.Kind, to string,
) (after *health.Status, err error) {
	var election *report.Election
	err = t.work(ctx, func(ctx context.Context) error {
		t.progress("asking for " + cmp.Or(to, "a standby") + " to lead")
		change := request{kind: kind, member: to, leader: before.Leader, during: waiterFor(ctx, target, t)}
		if err := target.ask(ctx, change); err != nil {
			return err
		}
		return follow(ctx, target, t, func(view *health.View, s *health.Status) (string, bool) {
			after, election = s, lastElection(view)
			return leaderStep(s), hasLaterLeader(before, s)
		})
	})
	switch {
	case err != nil:
		return nil, err
	case after.Leader == before.Leader:
		return nil, errors.New("no other member took over, and " + after.Leader + " leads again")
	case to != "" && after.Leader != to:
		return nil, fmt.Errorf("%s took over in place of %s", after.Leader, to)
	}
	outcome := fmt.Sprintf("%s leads in term %d.", after.Leader, after.Term)
	if election != nil && election.MayHaveLost != "" {
		outcome += " This may have lost " + election.MayHaveLost + "."
	}
	if election != nil && election.Emptied != "" {
		outcome += " These unlogged tables were emptied: " + election.Emptied + "."
	}
	return after, t.sayf("%s", outcome)
}
