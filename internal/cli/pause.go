package cli

import (
	"context"

	"github.com/howdah-pg/howdah/internal/contract/health"
)

// Pause stops or resumes failovers, repairs and rollouts.
func Pause(ctx context.Context, target Target, t *Terminal, paused bool) error {
	_, status, err := glance(ctx, target)
	if err != nil {
		return err
	}
	err = t.work(ctx, func(ctx context.Context) error {
		if err := target.pause(ctx, paused); err != nil {
			return err
		}
		return follow(ctx, target, t, func(view *health.View, s *health.Status) (string, bool) {
			done := s.Paused == paused || len(s.Members) == 0
			for _, agent := range view.Agents {
				done = done && (agent.Self.Paused == paused || agent.Self.Term < s.Term)
			}
			return "waiting for the members to agree", done
		})
	})
	if err != nil {
		return err
	}
	if paused {
		return t.sayf("%s is paused: there is no failover until it is resumed.", status.Name)
	}
	return t.sayf("%s is not paused.", status.Name)
}
