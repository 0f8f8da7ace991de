package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Restart restarts PostgreSQL in place on a member, or on all with the leader last.
func Restart(ctx context.Context, target Target, t *Terminal, member string) error {
	view, status, err := glance(ctx, target)
	if err == nil && member != "" {
		member, err = memberOf(status, member)
	}
	if err != nil {
		return err
	}
	if status.Member(member).Arbiter {
		return refuseArbiter(member)
	}
	members := []string{member}
	if member == "" {
		if status.Leader == "" {
			return refuse("there is no leader; see: howdah explain %s", view.Target)
		}
		members = append([]string{status.Leader}, slices.DeleteFunc(namesOf(status), func(name string) bool { return name == status.Leader || status.Member(name).Arbiter })...)
		slices.Reverse(members)
	}
	for _, name := range members {
		if m := status.Member(name); m.Role != report.Primary && m.Role != report.Standby || member == "" && !serves(status, name) {
			return refuse("nothing was restarted, because of %s", stepOf(status, name, "it does not serve"))
		}
	}
	loss := "This ends every session on " + strings.Join(members, ", then ") + ", and rolls back their open transactions."
	if slices.Contains(members, status.Leader) {
		loss += "\nWrites stop while the leader " + status.Leader + " restarts."
	}
	if view, _, err = confirmFor(ctx, target, t, status, loss); err != nil {
		return err
	}
	err = t.work(ctx, func(ctx context.Context) error {
		return target.restart(ctx, members, func(name string) error {
			before := view.Agents[name]
			if before == nil {
				return fmt.Errorf("the restart has been asked for, and cannot be followed without the agent of %s%w", name, CodeUnfinished)
			}
			return follow(ctx, target, t, func(now *health.View, s *health.Status) (string, bool) {
				after := now.Agents[name]
				restarted := after != nil && after.Self.Started != "" && after.Self.Started != before.Self.Started
				return stepOf(s, name, "restarting"), restarted && (serves(s, name) && (name == s.Leader || after.Self.Streaming) || s.Leader == "" && name != status.Leader && after.Self.Role == report.Standby)
			})
		})
	})
	if err != nil {
		return err
	}
	return t.sayf("Restarted %s.", strings.Join(members, ", "))
}
