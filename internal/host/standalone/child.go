package standalone

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
)

// Orders tell a member that another program has started what to be.
type Orders struct {
	// File says where it runs, and has the login for writes and the plan for backups. Its settings are not used.
	File  patroni.File
	State desired.State
}

// RunChild reads Orders from its parent, and runs the member until ctx or the
// input ends. Later Orders change its State.
func RunChild(ctx context.Context, parent io.Reader) error {
	var orders Orders
	decoder := json.NewDecoder(parent)
	if err := decoder.Decode(&orders); err != nil {
		return fmt.Errorf("read the member's orders: %w", err)
	}
	config, err := prepare(orders.File)
	if err != nil {
		return err
	}
	backups := newKeeper(ctx, config, orders.State, orders.File.Backups.Plan)
	config.Routes = api.Server{Scope: orders.File.Scope, Login: orders.File.Access.Login, Backups: backups}.Routes
	running, err := agent.New(config, backups.applied)
	if err != nil {
		return err
	}
	backups.agent = running
	var keeping sync.WaitGroup
	defer keeping.Wait()
	ctx, orphaned := context.WithCancel(ctx)
	defer orphaned()
	keeping.Go(func() { backups.run(ctx) })
	go func() {
		defer orphaned()
		for {
			var next Orders
			if decoder.Decode(&next) != nil || backups.configure(next.State, next.File.Backups.Plan) != nil {
				return
			}
		}
	}()
	return serve(ctx, running, config.RunDir)
}
