package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// importFrom copies roles and databases with this version's dump programs.
func (s *scratch) importFrom(ctx context.Context, conninfo map[string]string, j job.Job, meter *job.Meter) error {
	source, err := surveySource(ctx, conninfo, j)
	if err != nil {
		return err
	}
	if j.Source.Online {
		return s.importOnline(ctx, conninfo, source, j, meter)
	}
	meter.Begin("noting the state of %s, to tell whether it changes", j.Source.Server.Host)
	watch := watchSource(ctx, conninfo, source.databases, len(j.Source.Databases) == 0)
	asItIs := func(_ string, dump func(snapshot string) error) error { return dump("") }
	if err := s.importAll(ctx, conninfo, source, meter, asItIs); err != nil {
		return err
	}
	meter.Begin("checking whether %s has changed", j.Source.Server.Host)
	if notice := watch.end(ctx); notice != nil {
		return s.SaveImportNotice(*notice)
	}
	return nil
}

// importOnline has each dump end where a slot begins, from which the leader's agent goes on.
func (s *scratch) importOnline(
	ctx context.Context, conninfo map[string]string, source survey, j job.Job, meter *job.Meter,
) error {
	login := pgtext.Conninfo(conninfo)
	server := func(database string) (*pgx.ConnConfig, error) {
		config, err := pgx.ParseConfig(login)
		if err != nil {
			return nil, err
		}
		return mirror.ForImport(config, database), nil
	}
	atSlot := func(database string, dump func(snapshot string) error) error {
		return mirror.SnapshotForImport(ctx, server, database, dump)
	}
	id := rand.Text()
	meter.Begin("publishing the tables of %s", j.Source.Server.Host)
	err := mirror.PublishForImport(ctx, server, source.databases, id)
	if err == nil {
		err = s.importAll(ctx, conninfo, source, meter, atSlot)
	}
	if err == nil {
		return nil
	}
	// A slot that nobody reads would fill the source's disk.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	withdrawErr := mirror.WithdrawImport(ctx, server, source.databases, id)
	return errors.Join(err, withdrawErr)
}

// A snapshotter calls dump with the snapshot in which a database is to be read, or with none.
type snapshotter func(database string, dump func(snapshot string) error) error

func (s *scratch) importAll(
	ctx context.Context, conninfo map[string]string, source survey, meter *job.Meter, within snapshotter,
) error {
	meter.Begin("importing the roles of %s", conninfo["host"])
	if err := s.start(ctx, nil); err != nil {
		return err
	}
	if err := s.awaitOpen(ctx); err != nil {
		return err
	}
	s.conn.Close(ctx)
	// A dump may be too large for the run directory, which is in memory.
	dump := filepath.Join(s.DataDir, "howdah_dump")
	defer os.RemoveAll(dump)
	if err := s.importRoles(ctx, conninfo, source, dump); err != nil {
		return err
	}
	for _, database := range source.databases {
		meter.Begin("importing database %q", database)
		conninfo["dbname"] = database
		err := within(database, func(snapshot string) error {
			return s.dumpDatabase(ctx, pgtext.Conninfo(conninfo), snapshot, dump)
		})
		if err == nil {
			err = s.restoreDatabase(ctx, dump)
		}
		if err != nil {
			return fmt.Errorf("import database %q: %w", database, err)
		}
	}
	err := s.runProgram(ctx, "vacuumdb", "--all", "--analyze-only", "--maintenance-db="+s.maintenance())
	if err != nil {
		return err
	}
	return s.stop(ctx)
}

// survey is what an import must know of its source.
type survey struct {
	databases []string
	// superuser is about the login.
	superuser bool
	// bootstrapRole is the superuser that initdb made, as SQL spells it.
	bootstrapRole string
}

func surveySource(ctx context.Context, conninfo map[string]string, j job.Job) (source survey, err error) {
	conn, err := pgx.Connect(ctx, pgtext.Conninfo(conninfo))
	if err != nil {
		return source, err
	}
	defer conn.Close(ctx)
	if major := pgtext.Major(conn.PgConn().ParameterStatus("server_version")); major > j.Site.Version {
		return source, fmt.Errorf("the source is PostgreSQL %d, and spec.version must be at least that", major)
	}
	source.databases, err = listDatabases(ctx, conn)
	if err != nil {
		return source, err
	}
	for _, wanted := range j.Source.Databases {
		if !slices.Contains(source.databases, wanted) {
			return source, fmt.Errorf("the source has no database %q", wanted)
		}
	}
	if len(j.Source.Databases) > 0 {
		source.databases = j.Source.Databases
	}
	source.superuser = conn.PgConn().ParameterStatus("is_superuser") == "on"
	const bootstrapQuery = "SELECT pg_catalog.quote_ident(pg_catalog.pg_get_userbyid(10))"
	err = conn.QueryRow(ctx, bootstrapQuery).Scan(&source.bootstrapRole)
	return source, err
}

func (s *scratch) importRoles(ctx context.Context, conninfo map[string]string, source survey, dump string) error {
	args := []string{
		"--roles-only", "--no-password",
		"--dbname=" + pgtext.Conninfo(conninfo), "--database=" + conninfo["dbname"], "--file=" + dump,
	}
	if !source.superuser {
		args = append(args, "--no-role-passwords")
	}
	if err := s.runProgram(ctx, "pg_dumpall", args...); err != nil {
		return err
	}
	script, err := os.ReadFile(dump)
	if err != nil {
		return err
	}
	// The superuser exists, and must stay one. psql's output would hold verifiers.
	var kept strings.Builder
	for line := range strings.Lines(string(script)) {
		if line != "CREATE ROLE "+s.Superuser+";\n" && !strings.HasPrefix(line, "ALTER ROLE "+s.Superuser+" WITH ") {
			kept.WriteString(line)
		}
	}
	// From 16 on, only a cluster's own bootstrap superuser can be the grantor of a role that it does not administer.
	edited := strings.ReplaceAll(kept.String(), " GRANTED BY "+source.bootstrapRole+";\n", ";\n")
	if err := os.WriteFile(dump, []byte(edited), 0o600); err != nil {
		return err
	}
	err = s.runProgram(ctx, "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse",
		"--dbname="+s.maintenance(), "--file="+dump)
	// The file holds verifiers, so it goes whether or not psql has succeeded.
	return errors.Join(err, os.Remove(dump))
}

func (s *scratch) dumpDatabase(ctx context.Context, source, snapshot, dump string) error {
	args := []string{
		"--format=directory", "--jobs=2", "--compress=1", "--no-sync",
		"--no-password", "--no-subscriptions", "--dbname=" + source, "--file=" + dump,
	}
	if snapshot != "" {
		args = append(args, "--snapshot="+snapshot)
	}
	return s.runProgram(ctx, "pg_dump", args...)
}

func (s *scratch) restoreDatabase(ctx context.Context, dump string) error {
	// The database postgres is there already, and is replaced.
	err := s.runProgram(ctx, "pg_restore", "--jobs=2", "--exit-on-error", "--create", "--clean", "--if-exists",
		"--no-tablespaces", "--dbname="+s.maintenance(), dump)
	return errors.Join(err, os.RemoveAll(dump))
}
