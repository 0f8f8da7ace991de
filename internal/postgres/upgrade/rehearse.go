package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// restartTime is what the pause has beyond pg_upgrade itself: the stop, the start and the first standby's return.
const restartTime = 2 * time.Second

// DumpSchema writes all that pg_upgrade would dump from the running server, less passwords and tablespaces.
func DumpSchema(ctx context.Context, by supervisor.Client, site job.Site, path string) error {
	output, err := by.RunCommand(ctx, supervisor.Command{
		Program: "pg_dumpall",
		Env:     []string{sessionOptions(site.Version), "LC_MESSAGES=C", "PGAPPNAME=howdah upgrade check"},
		Args: loggingIn(site,
			"--database=template1", "--no-password", "--file="+path, "--no-sync", "--binary-upgrade",
			"--schema-only", "--quote-all-identifiers", "--no-role-passwords", "--no-tablespaces",
			"--lock-wait-timeout=30s"),
	})
	if err != nil {
		return fmt.Errorf("dump the schema: %s", Tools{}.complaint(output, err))
	}
	return nil
}

// Rehearsal upgrades a server that has the cluster's schema and none of its rows. With links,
// pg_upgrade reads no rows, so it fails for the same causes and takes about as long.
type Rehearsal struct {
	Tools
	// Dir has room for two empty servers. It is removed afterwards.
	Dir string
	// Schema has DumpSchema's result put at a path.
	Schema func(ctx context.Context, path string) error
}

// Check gives all that the survey and the rehearsal find. A failure to rehearse is an obstacle too.
func (r Rehearsal) Check(ctx context.Context) report.UpgradeCheck {
	f := findings{r.Survey.Judge(r.To)}
	if r.To <= r.Survey.Version {
		return f.UpgradeCheck
	}
	err := r.rehearse(ctx, &f)
	if err := errors.Join(err, r.Clear(context.WithoutCancel(ctx))); err != nil {
		f.obstruct("%v", err)
	}
	return f.UpgradeCheck
}

func (r Rehearsal) oldDir() string { return filepath.Join(r.Dir, "old") }
func (r Rehearsal) newDir() string { return filepath.Join(r.Dir, "new") }

// Clear removes what a rehearsal has left, even one that was killed.
func (r Rehearsal) Clear(ctx context.Context) error {
	if _, err := os.Stat(r.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := r.stopServers(ctx, r.oldDir(), r.newDir()); err != nil {
		return err
	}
	if err := os.RemoveAll(r.Desk); err != nil {
		return err
	}
	return os.RemoveAll(r.Dir)
}

func (r Rehearsal) rehearse(ctx context.Context, f *findings) error {
	if err := r.Clear(ctx); err != nil {
		return err
	}
	if err := os.Mkdir(r.Dir, 0o700); err != nil {
		return err
	}
	if err := r.layDesk(map[string]string{"archive_mode": "off", "fsync": "off"}); err != nil {
		return err
	}
	if err := r.checkPrograms(ctx); err != nil {
		return err
	}
	if err := r.initdb(ctx, r.New, r.To, r.newDir()); err != nil {
		return err
	}
	if err := r.askNewServer(ctx, f); err != nil {
		return err
	}
	if !f.Passed() {
		// What follows would only fail for the same causes, and say it less clearly.
		return nil
	}
	if err := r.copySchema(ctx); err != nil {
		return err
	}
	began := time.Now()
	if err := r.pgUpgrade(ctx, r.oldDir(), r.newDir()); err != nil {
		return err
	}
	f.PauseSeconds = (time.Since(began) + restartTime).Round(time.Second).Seconds()
	f.judgeRoom(r.Survey, disk.TreeSize(filepath.Join(r.newDir(), "base")))
	return nil
}

// start runs a server in the mode in which pg_upgrade does.
func (r Rehearsal) start(ctx context.Context, by supervisor.Client, dataDir string) (log string, err error) {
	logPath := dataDir + ".log"
	_, err = r.run(ctx, by, "pg_ctl", "start", "--wait", "--timeout=86400",
		"--pgdata="+dataDir, "--log="+logPath, "--options=-b "+r.serverOptions())
	return endOf(logPath), err
}

const updatableQuery = `SELECT coalesce(jsonb_object_agg(name, default_version || ARRAY(
		SELECT source FROM pg_extension_update_paths(name) WHERE target = default_version AND path IS NOT NULL)), '{}')
	FROM pg_available_extensions WHERE name = ANY ($1)`

// askNewServer starts the new version with the cluster's settings, and sees what it has.
func (r Rehearsal) askNewServer(ctx context.Context, f *findings) error {
	if log, err := r.start(ctx, r.New, r.newDir()); err != nil {
		if removed := firstGroups(unknownParam, log); len(removed) > 0 {
			return fmt.Errorf("PostgreSQL %d no longer has the parameters %s; take them out, wherever they are set",
				r.To, report.List(removed))
		}
		return fmt.Errorf("PostgreSQL %d does not start with the cluster's settings: %s", r.To, r.complaint(log, err))
	}
	conn, err := r.site(r.To).Connect(ctx, "template1")
	if err != nil {
		return fmt.Errorf("log in to PostgreSQL %d: %w", r.To, err)
	}
	server, err := r.describe(ctx, conn)
	conn.Close(ctx)
	if err != nil {
		return fmt.Errorf("ask PostgreSQL %d for its extensions and collations: %w", r.To, err)
	}
	f.judgeNewServer(r.Survey, server)
	return r.New.StopStray(ctx, r.newDir())
}

func (r Rehearsal) describe(ctx context.Context, conn *pgx.Conn) (newServer, error) {
	server := newServer{version: r.To, collations: map[Collation]string{}}
	var names []string
	for _, extension := range r.Survey.Extensions {
		names = append(names, extension.Name)
	}
	if err := conn.QueryRow(ctx, updatableQuery, names).Scan(&server.updatable); err != nil {
		return server, err
	}
	for _, collation := range r.Survey.Collations {
		// One that cannot be made is not there.
		if version, err := collationVersion(ctx, conn, collation); err == nil {
			server.collations[collation] = version
		}
	}
	return server, ctx.Err()
}

func collationVersion(ctx context.Context, conn *pgx.Conn, collation Collation) (version string, err error) {
	tx, err := conn.Begin(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	provider := map[string]string{"c": "libc", "i": "icu"}[collation.Provider]
	create := fmt.Sprintf("CREATE COLLATION public.tried (provider = %s, locale = %s)",
		provider, pgtext.Literal(collation.Locale))
	if _, err := tx.Exec(ctx, create); err != nil {
		return "", err
	}
	const query = "SELECT coalesce(pg_collation_actual_version('public.tried'::regcollation), '')"
	err = tx.QueryRow(ctx, query).Scan(&version)
	return version, err
}

// copySchema leaves a stopped server of the old version.
func (r Rehearsal) copySchema(ctx context.Context) error {
	schema := filepath.Join(r.Dir, "schema.sql")
	if err := r.Schema(ctx, schema); err != nil {
		return err
	}
	if err := r.initdb(ctx, r.Old, r.Survey.Version, r.oldDir()); err != nil {
		return err
	}
	if log, err := r.start(ctx, r.Old, r.oldDir()); err != nil {
		return fmt.Errorf("start a server for the copy of the schema: %s", r.complaint(log, err))
	}
	args := loggingIn(r.site(r.Survey.Version), "--dbname=template1", "--no-psqlrc", "--quiet",
		"--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse", "--output="+os.DevNull, "--file="+schema)
	output, err := r.run(ctx, r.Old, "psql", args...)
	if err != nil {
		return fmt.Errorf("copy the schema: %s", r.complaint(output, err))
	}
	return r.Old.StopStray(ctx, r.oldDir())
}
