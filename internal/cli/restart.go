package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Restart restarts PostgreSQL in place on a member, or on all with the leader last.
func Restart(ctx context.Context, target Target, t *Terminal, member string) error {
	view, status, err := glance(ctx, target)
	if err != nil {
		return err
	}
	var members []string
	if member == "" {
		members, err = allToRestart(view, status)
	} else {
		members, err = oneToRestart(status, member)
	}
	if err != nil {
		return err
	}
	loss := "This ends every session on " + strings.Join(members, ", then ") +
		", and rolls back their open transactions."
	if slices.Contains(members, status.Leader) {
		loss += "\nWrites stop while the leader " + status.Leader + " restarts."
	}
	view, _, err = confirmFor(ctx, target, t, status, loss)
	if err != nil {
		return err
	}
	err = t.work(ctx, func(ctx context.Context) error {
		return target.restart(ctx, members, waiterFor(ctx, target, t), func(name string) error {
			before := view.Agents[name]
			if before == nil {
				return unfinished("the restart has been asked for, and cannot be followed without the agent of %s",
					name)
			}
			return awaitRestart(ctx, target, t, before, name == status.Leader)
		})
	})
	if err != nil {
		return err
	}
	return t.sayf("Restarted %s.", strings.Join(members, ", "))
}

// awaitRestart fails if the restart becomes a crash or an election.
func awaitRestart(ctx context.Context, target Target, t *Terminal, before *report.Cluster, led bool) error {
	name := before.Self.Name
	var mishap error
	err := follow(ctx, target, t, func(now *health.View, s *health.Status) (string, bool) {
		after := now.Agents[name]
		if after != nil {
			mishap = operation.RestartMishap(before, after)
		}
		return stepOf(s, name, "restarting"), hasRestarted(before.Self, now, s, led)
	})
	if mishap != nil && err != nil {
		return unfinished("no longer waiting for %s; %s", name, mishap.Error())
	}
	if mishap != nil {
		return fmt.Errorf("%s: %w", name, mishap)
	}
	return err
}

func oneToRestart(status *health.Status, given string) ([]string, error) {
	name, err := memberOf(status, given)
	switch {
	case err != nil:
		return nil, err
	case status.Member(name).Arbiter:
		return nil, refuseArbiter(name)
	case !runsPostgres(status, name):
		return nil, refuseRestart(status, name)
	}
	return []string{name}, nil
}

// allToRestart gives the standbys from the last to the first, and then the leader.
func allToRestart(view *health.View, status *health.Status) ([]string, error) {
	if status.Leader == "" {
		return nil, refuse("there is no leader; see: howdah explain %s", view.Target)
	}
	var members []string
	for _, m := range slices.Backward(status.Members) {
		if m.Name != status.Leader && !m.Arbiter {
			members = append(members, m.Name)
		}
	}
	members = append(members, status.Leader)
	for _, name := range members {
		if !runsPostgres(status, name) || !serves(status, name) {
			return nil, refuseRestart(status, name)
		}
		if rejected := rejection(view, name); rejected != "" {
			return nil, refuse("nothing was restarted, because the settings are refused by %s: %s", name, rejected)
		}
	}
	return members, nil
}

// rejection is empty unless a member has said that PostgreSQL refuses its settings.
func rejection(view *health.View, name string) string {
	if answer := view.Agents[name]; answer != nil {
		return answer.Self.Rejected
	}
	return ""
}

func runsPostgres(status *health.Status, name string) bool {
	role := status.Member(name).Role
	return role == report.Primary || role == report.Standby
}

func refuseRestart(status *health.Status, name string) error {
	return refuse("nothing was restarted, because of %s", stepOf(status, name, "it does not serve"))
}

// hasRestarted reports whether a member has another postmaster than before, and is back at work.
func hasRestarted(before report.Member, now *health.View, s *health.Status, led bool) bool {
	name := before.Name
	after := now.Agents[name]
	if after == nil || after.Self.Started == "" || after.Self.Started == before.Started {
		return false
	}
	isBack := serves(s, name) && (name == s.Leader || after.Self.Streaming)
	// Without a leader, a standby has nobody to stream from.
	isAsBackAsItCanBe := s.Leader == "" && !led && after.Self.Role == report.Standby
	return isBack || isAsBackAsItCanBe
}
