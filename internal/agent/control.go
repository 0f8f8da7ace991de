package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	controlPoll = 50 * time.Millisecond
	// confirmLimit is how long a leader may take to show that it is healthy.
	confirmLimit = 10 * time.Second
)

// Restart restarts PostgreSQL in place, and returns once it serves again.
func (a *Agent) Restart(ctx context.Context) error {
	before, err := ask(a, func() report.Member {
		if a.reported.Serves() {
			a.machine.Restart(clock.Now())
		}
		return a.reported
	})
	if err != nil {
		return err
	} else if !before.Serves() {
		return fmt.Errorf("PostgreSQL is not running: %s", cmp.Or(before.Message, "this member has none"))
	}
	for {
		self := a.Cluster().Self
		if self.Serves() && self.Started != before.Started {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("PostgreSQL has not restarted yet: %w", ctx.Err())
		case <-time.After(controlPoll):
		}
	}
}

// Reinitialize has a standby clone the leader again. It returns when that begins.
func (a *Agent) Reinitialize(ctx context.Context, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, confirmLimit)
	defer cancel()
	for asked := clock.Now(); ; {
		refusal, err := ask(a, func() error {
			err := a.machine.Reinitialize(asked, force)
			if err == nil {
				a.log(logrus.WarnLevel, "Giving up the data, as asked", nil)
			} else if force && errors.Is(err, ha.ErrBusy) {
				a.lanes.cancelTask()
			}
			return err
		})
		if !errors.Is(refusal, ha.ErrUnconfirmed) && !errors.Is(refusal, ha.ErrBusy) {
			return errors.Join(err, refusal)
		}
		select {
		case <-ctx.Done():
			return refusal
		case <-time.After(controlPoll):
		}
	}
}

// Connect logs in as the superuser to the PostgreSQL of a member that Serves.
func (a *Agent) Connect(ctx context.Context) (*pgx.Conn, error) {
	return a.server.Connect(ctx, "postgres")
}

// StoreDown reports whether the last request to the store failed.
func (a *Agent) StoreDown() bool {
	down, _ := ask(a, func() bool { return a.lanes.storeFailure != "" })
	return down
}

// Priority gives this member's priority as a candidate, or 0 if it may not lead.
func (a *Agent) Priority() int {
	priority, _ := ask(a, func() int {
		if status := a.machine.Status(); !status.NeverLead {
			return max(1, status.Priority)
		}
		return 0
	})
	return priority
}

// PatroniMetrics reports whether the desired state asks for Patroni's metrics.
func (a *Agent) PatroniMetrics() bool {
	wanted, _ := ask(a, func() bool { return a.state.PatroniMetrics })
	return wanted
}
