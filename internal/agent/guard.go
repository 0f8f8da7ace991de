package agent

import (
	"context"
	"errors"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// confirm passes a confirmation to the supervisor's guard. Only a primary has one
// to give, so this member is no arbiter.
func (a *Agent) confirm(ctx context.Context, confirmation ha.Confirmation) {
	err := a.server.Confirm(ctx, confirmation)
	a.post(func() {
		// A supervisor without a guard has a notice instead.
		if !errors.Is(err, supervisor.ErrOutdated) {
			a.noteFailure(&a.failures.confirm, "Could not confirm the term to the supervisor", err)
		}
		a.machine.ConfirmDone(err == nil)
	})
}

// guardNotices leaves out the clusters whose primary needs no guard.
func (a *Agent) guardNotices() []report.Notice {
	record := &a.machine.Status().Record
	if a.Arbiter() || len(a.members.names) <= 1 || record.Mode == ha.ModeAsync {
		return nil
	}
	return a.server.GuardNotices()
}
