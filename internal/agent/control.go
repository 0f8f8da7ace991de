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
	"github.com/howdah-pg/howdah/internal/sys/retry"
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
	}
	if !before.Serves() {
		return fmt.Errorf("PostgreSQL is not running: %s", cmp.Or(before.Message, "this member has none"))
	}
	err = retry.Until(ctx, retry.Every(controlPoll), func() bool {
		self := a.Cluster().Self
		return self.Serves() && self.Started != before.Started
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL has not restarted yet: %w", err)
	}
	return nil
}

// Reinitialize has a standby clone the leader again. It returns when that begins.
func (a *Agent) Reinitialize(ctx context.Context, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, confirmLimit)
	defer cancel()
	asked := clock.Now()
	var refusal, stopped error
	// When the time is up, the last refusal says more than the context's error would.
	_ = retry.Until(ctx, retry.Every(controlPoll), func() bool {
		refusal, stopped = ask(a, func() error { return a.giveUpData(asked, force) })
		mayPass := errors.Is(refusal, ha.ErrUnconfirmed) || errors.Is(refusal, ha.ErrBusy)
		return !mayPass
	})
	return cmp.Or(stopped, refusal)
}

// giveUpData runs in the loop.
func (a *Agent) giveUpData(asked ha.Instant, force bool) error {
	err := a.machine.Reinitialize(asked, force)
	switch {
	case err == nil:
		a.log(logrus.WarnLevel, "Giving up the data, as asked", nil)
	case force && errors.Is(err, ha.ErrBusy):
		a.inFlight.cancelTask()
	}
	return err
}

// Connect logs in as the superuser to the PostgreSQL of a member that Serves.
func (a *Agent) Connect(ctx context.Context) (*pgx.Conn, error) {
	return a.server.Connect(ctx, "postgres")
}

// StoreDown reports whether the last request to the store failed.
func (a *Agent) StoreDown() bool {
	down, _ := ask(a, func() bool { return a.failures.store != "" })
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
