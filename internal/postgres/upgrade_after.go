package postgres

import (
	"context"
	"os"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/upgrade"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// FinishUpgrade brings a new primary's statistics and extensions up to date. It says what it had to leave.
func (s *Server) FinishUpgrade(ctx context.Context) (left string, err error) {
	var databases []database
	err = s.session(ctx, func(conn *pgx.Conn) (err error) {
		// pg_upgrade's last checkpoint had full_page_writes off, and no standby gives a backup that begins with it.
		if err := execute(ctx, conn, "CHECKPOINT", upgrade.NamesAsStored); err != nil {
			return err
		}
		databases, err = listDatabases(ctx, conn)
		return err
	})
	if err != nil {
		return "", err
	}
	if err := s.Analyze(ctx); err != nil {
		return "", err
	}
	declared := s.desired().Users.Databases
	pinned := func(extension upgrade.Extension) bool { return isPinned(declared, extension) }
	var refused []string
	for _, database := range databases {
		if !database.Open {
			continue
		}
		here, err := upgrade.UpdateExtensions(ctx, s.Connect, database.Name, pinned)
		if err != nil {
			return "", err
		}
		refused = append(refused, here...)
	}
	if len(refused) > 0 {
		left = "extensions could not be updated: " + report.List(refused)
	}
	return left, nil
}

// Analyze gathers the statistics that pg_upgrade has left behind.
func (s *Server) Analyze(ctx context.Context) error {
	return upgrade.Analyze(ctx, s.supervisor(), s.runningSite())
}

// isPinned reports whether a version of the extension has been declared.
func isPinned(declared []users.Database, extension upgrade.Extension) bool {
	pins := func(e users.Extension) bool { return e.Name == extension.Name && e.Version != "" }
	return slices.ContainsFunc(declared, func(d users.Database) bool {
		return d.Name == extension.Database && slices.ContainsFunc(d.Extensions, pins)
	})
}

// FormerDir gives what is left of the data from before an upgrade, without its tables, if anything is.
func (s *Server) FormerDir() (dir string, err error) {
	dirs := s.upgradeDirs()
	if !dirs.HasFormer() {
		return "", nil
	}
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	return dirs.Former(), dirs.ShedFormer()
}

// RemoveFormer removes that.
func (s *Server) RemoveFormer() error {
	dirs := s.upgradeDirs()
	if !dirs.HasFormer() {
		return nil
	}
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	return dirs.RemoveFormer()
}

// RemoveKit is for when no standby is left to be converted.
func (s *Server) RemoveKit() error { return ignoreAbsent(os.Remove(s.kitPath())) }

// ClearUpgrade removes what a check or a preparation has left. It does nothing unless the
// server runs, since new data beside a stopped one may be about to be swapped in.
func (s *Server) ClearUpgrade(ctx context.Context) error {
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	if role := s.role(); role != ha.RolePrimary && role != ha.RoleStandby {
		return nil
	}
	here := s.supervisor()
	rehearsal := s.rehearsalOf(upgrade.Tools{Old: here, New: here, Desk: s.runFile("check")})
	if err := rehearsal.Clear(ctx); err != nil {
		return err
	}
	if err := s.discardStagedLocked(ctx); err != nil {
		return err
	}
	return os.RemoveAll(s.runFile("upgrade"))
}
