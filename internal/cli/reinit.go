package cli

import (
	"context"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Reinit discards a member's data, and has it cloned from the leader.
func Reinit(ctx context.Context, target Target, t *Terminal, member string) error {
	view, status, err := glance(ctx, target)
	if err == nil {
		member, err = memberOf(status, member)
	}
	if err != nil {
		return err
	}
	if err := status.Discardable(member); err != nil {
		return refuse("%w", err)
	}
	loss := "This erases all data of " + member
	if view.Resource != nil {
		loss += ", by deleting its pod and claims"
	}
	arbiter := status.Member(member).Arbiter
	if arbiter {
		loss += ". As an arbiter it then takes only recent WAL from " + status.Leader + "."
	} else {
		loss += ". It then copies the leader " + status.Leader + "."
	}
	others := len(slices.DeleteFunc(slices.Clone(status.Members), func(m health.Member) bool { return !m.Streaming || m.Name == member }))
	if !arbiter && !slices.ContainsFunc(status.Members, func(m health.Member) bool { return m.Streaming && !m.Arbiter && m.Name != member }) {
		loss += "\nUntil that ends, " + status.Leader + " has the only good copy."
	}
	if status.Mode == ha.ModeStrict && others < status.Acks {
		loss += "\nIn strict mode all commits wait meanwhile."
	}
	if view, status, err = confirmFor(ctx, target, t, status, loss); err != nil {
		return err
	} else if err := status.Discardable(member); err != nil {
		return refuse("%w", err)
	}
	err = t.work(ctx, func(ctx context.Context) error {
		if err := target.reinit(ctx, member); err != nil {
			return err
		}
		before, left := view.Agents[member], false
		return follow(ctx, target, t, func(now *health.View, s *health.Status) (string, bool) {
			after := now.Agents[member]
			// The volume id changes before the old PostgreSQL stops. Where neither can be
			// seen, the member's absence has to do.
			if left = left || !serves(s, member); before != nil {
				left = after != nil && after.Self.Volume != before.Self.Volume && (arbiter || after.Self.Started != before.Self.Started) && after.Self.Streaming
			}
			return stepOf(s, member, "waiting for it to stream and vote"), left && serves(s, member)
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
