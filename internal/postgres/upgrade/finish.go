package upgrade

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// keepsStatistics is the first version to which pg_upgrade brings the planner's statistics along.
const keepsStatistics = 18

// Analyze gives the planner rough statistics at once, and then full ones. Where pg_upgrade has kept most,
// only the rest are gathered. It returns when all are there, however long that takes.
func Analyze(ctx context.Context, by supervisor.Client, site job.Site) error {
	args := loggingIn(site, "--maintenance-db=template1", "--no-password", "--quiet", "--all", "--analyze-in-stages")
	if site.Version >= keepsStatistics {
		args = append(args, "--missing-stats-only")
	}
	env := []string{sessionOptions(site.Version), "LC_MESSAGES=C", "PGAPPNAME=howdah upgrade"}
	output, err := by.RunCommand(ctx, supervisor.Command{Program: "vacuumdb", Args: args, Env: env})
	if err != nil {
		return fmt.Errorf("gather statistics: %s", Tools{}.complaint(output, err))
	}
	return nil
}

const (
	outdatedQuery = `SELECT '', name::text, installed_version FROM pg_available_extensions
		WHERE installed_version <> default_version ORDER BY name`
	lockNotAvailable = "55P03"
)

// UpdateExtensions brings those of a database to their default versions, but for the ones to which
// pinned says yes. It names those that PostgreSQL refuses to update. After an error it is to be tried again.
func UpdateExtensions(
	ctx context.Context, connect Connector, database string, pinned func(Extension) bool,
) (refused []string, err error) {
	conn, err := connect(ctx, database)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	// A statement that waits for a lock has every later query of the application wait behind it.
	if _, err := conn.Exec(ctx, "SET lock_timeout = '200ms'"); err != nil {
		return nil, err
	}
	outdated, err := collect[Extension](ctx, conn, outdatedQuery)
	if err != nil {
		return nil, err
	}
	for _, extension := range outdated {
		extension.Database = database
		if pinned(extension) {
			continue
		}
		_, err := conn.Exec(ctx, "ALTER EXTENSION "+pgtext.Identifier(extension.Name)+" UPDATE")
		refusal, isRefusal := errors.AsType[*pgconn.PgError](err)
		if isRefusal && refusal.SeverityUnlocalized == "ERROR" && refusal.Code != lockNotAvailable {
			refused = append(refused, fmt.Sprintf("%s in %s (%s)", extension.Name, database, refusal.Message))
		} else if err != nil {
			return nil, fmt.Errorf("update the extension %s in %s: %w", extension.Name, database, err)
		}
	}
	return refused, nil
}
