package cli

import (
	"context"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Reinit discards a member's data, and has it cloned from the leader.
func Reinit(ctx context.Context, target Target, t *Terminal, member string) error {
	view, status, err := glance(ctx, target)
	if err != nil {
		return err
	}
	member, err = memberOf(status, member)
	if err != nil {
		return err
	}
	if err := status.Discardable(member); err != nil {
		return refuse("%w", err)
	}
	arbiter := status.Member(member).Arbiter
	view, status, err = confirmFor(ctx, target, t, status, reinitLoss(view, status, member))
	if err != nil {
		return err
	}
	// The person may have taken a while to answer.
	if err := status.Discardable(member); err != nil {
		return refuse("%w", err)
	}
	err = t.work(ctx, func(ctx context.Context) error {
		if err := target.ask(ctx, request{kind: operation.KindReinitialize, member: member}); err != nil {
			return err
		}
		before := view.Agents[member]
		renewed := false
		return follow(ctx, target, t, func(now *health.View, s *health.Status) (string, bool) {
			if before != nil {
				renewed = streamsOnNewData(before, now.Agents[member], arbiter)
			} else if !serves(s, member) {
				// Where the agent cannot be seen, the member's absence has to do.
				renewed = true
			}
			return stepOf(s, member, "waiting for it to stream and vote"), renewed && serves(s, member)
		})
	})
	if err != nil {
		return err
	}
	if arbiter {
		return t.sayf("%s has begun anew, and streams.", member)
	}
	return t.sayf("%s has a new copy, and streams.", member)
}

// streamsOnNewData also wants a new postmaster, because the volume id changes before the old one stops.
func streamsOnNewData(before, after *report.Cluster, arbiter bool) bool {
	if after == nil {
		return false
	}
	restarted := arbiter || after.Self.Started != before.Self.Started
	return after.Self.Volume != before.Self.Volume && restarted && after.Self.Streaming
}

func reinitLoss(view *health.View, status *health.Status, member string) string {
	isOtherCopy := func(m health.Member) bool { return m.Streaming && !m.Arbiter && m.Name != member }
	loss := "This erases all data of " + member
	if view.Resource != nil {
		loss += ", by deleting its pod and claims"
	}
	arbiter := status.Member(member).Arbiter
	if arbiter {
		loss += ". As an arbiter it then takes only recent WAL from " + status.Leader + "."
	} else if status.Follows {
		return loss + ", with any commits that the source lacks. It then copies the source."
	} else {
		loss += ". It then copies the leader " + status.Leader + "."
	}
	if !arbiter && !slices.ContainsFunc(status.Members, isOtherCopy) {
		loss += "\nUntil that ends, " + status.Leader + " has the only good copy."
	}
	return loss
}
