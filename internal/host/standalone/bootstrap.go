package standalone

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/environ"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// blankMark is an empty file in the state directory. It is there from when the
// data directory was found empty until the steps after initdb are done or not needed.
func (m *member) blankMark() string { return filepath.Join(m.config.StateDir, "blank") }

func (m *member) markIfBlank() error {
	if _, err := os.Stat(m.dataFile("PG_VERSION")); !errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return os.WriteFile(m.blankMark(), nil, 0o600)
}

// finishBootstrap makes bootstrap.users and runs post_init, on the member that ran initdb or the method.
func (m *member) finishBootstrap(ctx context.Context, self report.Member) error {
	mark := m.blankMark()
	if _, err := os.Stat(mark); err != nil || self.Timeline == 0 {
		return nil
	}
	file := m.current.Load().file
	// A copy becomes a primary only on a later timeline.
	founded := self.Role == report.Primary && self.Timeline == 1
	if file.Bootstrap.Method != nil && !self.Follows {
		// Its data is promoted too. Any other member first sees that one lead.
		founded = self.Role == report.Primary
		if undecided := self.Leader == "" || self.Leader == self.Name; undecided && !founded {
			return nil
		}
	}
	hasSteps := len(file.Bootstrap.Users) > 0 || len(file.Bootstrap.PostInit) > 0
	if !founded || !hasSteps {
		return os.Remove(mark)
	}
	if err := m.makeBootstrapUsers(ctx, file); err != nil {
		return err
	}
	// The mark goes before the script runs, because a script need not be safe to run twice.
	if err := os.Remove(mark); err != nil {
		return err
	}
	if file.Bootstrap.PostInit == nil {
		return nil
	}
	return m.runPostInit(ctx, file)
}

func (m *member) makeBootstrapUsers(ctx context.Context, file patroni.File) error {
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
			user.Verifier, err = pgtext.Verifier(user.Password, []byte(rand.Text()))
			if err != nil {
				return err
			}
		}
		if err := syncer.SyncRole(ctx, conn, user.Role); err != nil {
			return err
		}
	}
	return nil
}

func (m *member) runPostInit(ctx context.Context, file patroni.File) error {
	conninfo := pgtext.Conninfo(map[string]string{
		"host":   m.config.RunDir,
		"port":   strconv.Itoa(m.config.Port),
		"user":   file.Superuser.Name,
		"dbname": "postgres",
	})
	script := userCommand(ctx, file.Bootstrap.PostInit, conninfo)
	script.Env = append(environ.Whole(), "PGOPTIONS=-c synchronous_commit=local -c statement_timeout=0")
	if err := script.Run(); err != nil {
		return fmt.Errorf("bootstrap.post_init, which is not run again: %w", err)
	}
	return nil
}
