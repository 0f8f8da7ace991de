package standalone

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// blankMark is an empty file in the state directory. It is there from when the
// data directory was found empty until the steps after initdb are done or not needed.
const blankMark = "blank"

const choresInterval = 5 * time.Second

func (m *member) noteBlank() error {
	if _, err := os.Stat(m.dataFile("PG_VERSION")); !errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return os.WriteFile(filepath.Join(m.config.StateDir, blankMark), nil, 0o600)
}

// doChores does the work in PostgreSQL that only Patroni's keys ask for.
func (m *member) doChores(ctx context.Context) {
	for failure := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.choresDue:
		case <-time.After(choresInterval):
		}
		cluster := m.agent.Cluster()
		if !cluster.Self.Serves() {
			continue
		}
		err := errors.Join(m.finishBootstrap(ctx, cluster.Self), m.keepSlots(ctx, cluster))
		if err != nil && err.Error() != failure && ctx.Err() == nil {
			m.log.WithError(err).Warn("Could not finish the bootstrap or keep the slots")
		}
		failure = fmt.Sprint(err)
	}
}

// finishBootstrap runs post_init and makes bootstrap.users, on the member that ran initdb.
func (m *member) finishBootstrap(ctx context.Context, self report.Member) error {
	mark := filepath.Join(m.config.StateDir, blankMark)
	if _, err := os.Stat(mark); err != nil || self.Timeline == 0 {
		return nil
	}
	file := m.orders.Load().file
	// A copy becomes a primary only on a later timeline.
	if self.Role != report.Primary || self.Timeline > 1 || len(file.Bootstrap.Users)+len(file.Bootstrap.PostInit) == 0 {
		return os.Remove(mark)
	}
	conn, err := m.agent.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, user := range file.Bootstrap.Users {
		if user.Name == file.Superuser.Name || user.Name == file.Replication.Name {
			continue
		}
		if user.Password != "" {
			if user.Verifier, err = pgtext.Verifier(user.Password, []byte(rand.Text())); err != nil {
				return err
			}
		}
		if err := syncer.SyncRole(ctx, conn, user.Role); err != nil {
			return err
		}
	}
	// A script need not be safe to run twice.
	if err := os.Remove(mark); err != nil || file.Bootstrap.PostInit == nil {
		return err
	}
	script := userCommand(ctx, file.Bootstrap.PostInit, pgtext.Conninfo(map[string]string{
		"host": m.config.RunDir, "port": strconv.Itoa(m.config.Port), "user": file.Superuser.Name, "dbname": "postgres",
	}))
	script.Env = append(os.Environ(), "PGOPTIONS=-c synchronous_commit=local -c statement_timeout=0")
	if err := script.Run(); err != nil {
		return fmt.Errorf("bootstrap.post_init, which is not run again: %w", err)
	}
	return nil
}
