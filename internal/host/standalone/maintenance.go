package standalone

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const maintenanceInterval = 5 * time.Second

// maintain does the work in PostgreSQL that only Patroni's keys ask for: the steps after
// initdb, and the declared replication slots.
func (m *member) maintain(ctx context.Context) {
	lastFailure := ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.maintenanceDue:
		case <-time.After(maintenanceInterval):
		}
		cluster := m.agent.Cluster()
		if !cluster.Self.Serves() {
			continue
		}
		// Neither depends on the other.
		bootstrapErr := m.finishBootstrap(ctx, cluster.Self)
		slotsErr := m.keepSlots(ctx, cluster)
		err := errors.Join(bootstrapErr, slotsErr)
		if err != nil && err.Error() != lastFailure && ctx.Err() == nil {
			m.log.WithError(err).Warn("Could not finish the bootstrap or keep the slots")
		}
		lastFailure = fmt.Sprint(err)
	}
}
