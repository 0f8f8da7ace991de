package mirror

import (
	"context"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

const (
	// carriedLimit bounds the large objects and unlogged tables, which are read while writers pause.
	carriedLimit = 16 << 20
	// mostDatabases is the default of max_active_replication_origins, below which no standby may be.
	mostDatabases = 10
	// otherWorkers are the launcher, and room for one extension's.
	otherWorkers = 2
)

// A rule names what is in the way, by a query that gives one row for each thing.
type rule struct{ complaint, query string }

func (r rule) about(names []string) string {
	return fmt.Sprintf("%s (%s)", r.complaint, report.List(names))
}

var serverRules = []rule{
	{
		"logical slots cannot follow the writers to the new version",
		`SELECT slot_name::text FROM pg_replication_slots
			WHERE slot_type = 'logical' AND NOT temporary AND NOT starts_with(slot_name, '` + Slots + `')`,
	},
	{
		"subscriptions cannot follow the writers to the new version",
		`SELECT subname::text FROM pg_subscription WHERE subname <> '` + name + `'`,
	},
	{
		"standbys outside the cluster cannot follow the writers to the new version",
		`SELECT slot_name::text FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT temporary
			AND (NOT starts_with(slot_name, 'howdah_') OR starts_with(slot_name, 'howdah__site_'))`,
	},
	{
		"prepared transactions cannot be moved, and a parameter allows them",
		`SELECT name FROM pg_settings WHERE name = 'max_prepared_transactions' AND setting <> '0'`,
	},
}

var databaseRules = []rule{
	{
		"triggers that fire on a replica would do their work twice",
		`SELECT ` + qualifiedName + ` ` + loggedTables + ` AND EXISTS (
			SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R') AND NOT tgisinternal)`,
	},
	{
		"tables with a generated column need a key without one",
		`SELECT ` + qualifiedName + ` ` + loggedTables + ` AND EXISTS (
			SELECT FROM pg_attribute LEFT JOIN pg_index ON indexrelid = pg_get_replica_identity_index(c.oid)
			WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped
				AND (indkey IS NULL OR attnum = ANY (indkey)))`,
	},
	{
		"logical replication does not see the rows of tables with their own access method",
		`SELECT ` + qualifiedName + ` ` + loggedTables + ` AND c.relam <> 2`,
	},
	{
		"extensions make or copy tables where logical replication does not see it",
		`SELECT extname::text FROM pg_extension WHERE extname IN ('timescaledb', 'citus', 'pglogical')`,
	},
}

// ownersCode keeps an upgrade from making a superuser of a table's owner. It applies where one side would
// apply changes as the superuser, which evaluates these expressions. The functions for XML run any query.
var ownersCode = rule{
	"the superuser would run users' functions, or volatile ones, for indexes, constraints or generated columns",
	`SELECT DISTINCT p.oid::regproc::text FROM (
			SELECT conbin FROM pg_constraint
			UNION ALL SELECT indexprs FROM pg_index UNION ALL SELECT indpred FROM pg_index
			UNION ALL SELECT partexprs FROM pg_partitioned_table
			UNION ALL SELECT adbin FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
				WHERE attgenerated <> ''
		) expressions (tree), regexp_matches(tree::text, 'funcid ([0-9]+)', 'g') called
		JOIN pg_proc p ON p.oid = called[1]::oid JOIN pg_roles owner ON owner.oid = proowner
		WHERE (NOT rolsuper OR provolatile = 'v' OR proname ~ '_to_xml')
			AND (current_setting('server_version_num')::int < 160000 OR ` + forcesRowSecurity + `)
		ORDER BY 1`,
}

// upgradeRules has more than an import needs, whose dump is restored by the superuser in any case.
var upgradeRules = append([]rule{ownersCode}, databaseRules...)

// carriedQuery counts each large object as at least a page, and so need not look at more than would fit.
var carriedQuery = fmt.Sprintf(`SELECT (SELECT coalesce(sum(pg_table_size(c.oid)), 0) %s)::int8
	+ (SELECT coalesce(sum(greatest(lo_lseek64(lo_open(oid, 262144), 0, 2), 2048)), 0)
		FROM (SELECT oid FROM pg_largeobject_metadata LIMIT %d) first)::int8`,
	usersRelations+unloggedOnly, carriedLimit/2048+1)

const tooMuchToCarry = "large objects and unlogged tables are copied while writes pause, and take over 16 MiB"

// Obstacles says why a server cannot be mirrored, or its writers not be moved to a mirror.
func Obstacles(ctx context.Context, server Server) ([]string, error) {
	found := map[string][]string{}
	apply := func(rules []rule, conn session, suffix string) error {
		for _, r := range rules {
			names, err := columnOf[string](ctx, conn, r.query)
			if err != nil {
				return err
			}
			for _, name := range names {
				found[r.complaint] = append(found[r.complaint], name+suffix)
			}
		}
		return nil
	}
	var load load
	err := server.visitAll(ctx, func(db database, conn session) error {
		if db.Name == maintenanceDatabase {
			if err := apply(serverRules, conn, ""); err != nil {
				return err
			}
		}
		if err := load.add(ctx, conn); err != nil {
			return err
		}
		return apply(upgradeRules, conn, " in "+db.Name)
	})
	if err != nil {
		return nil, err
	}
	var obstacles []string
	for _, rules := range [][]rule{serverRules, upgradeRules} {
		for _, r := range rules {
			if names := found[r.complaint]; len(names) > 0 {
				obstacles = append(obstacles, r.about(names))
			}
		}
	}
	return append(obstacles, load.obstacles()...), nil
}

// load is what a server would ask of a mirror.
type load struct {
	// databases counts those that have tables, each of which takes one of the workers.
	databases, workers int
	carriedBytes       int64
}

func (l *load) add(ctx context.Context, conn session) (err error) {
	hasTables, err := conn.hasTables(ctx)
	if err != nil {
		return err
	}
	if hasTables {
		l.databases++
	}
	carried, err := valueOf[int64](ctx, conn, carriedQuery)
	if err != nil {
		return err
	}
	l.carriedBytes += carried
	l.workers, err = valueOf[int](ctx, conn, "SELECT current_setting('max_worker_processes')::int")
	return err
}

func (l *load) obstacles() (obstacles []string) {
	if l.carriedBytes > carriedLimit {
		obstacles = append(obstacles, tooMuchToCarry)
	}
	switch needed := l.databases + otherWorkers; {
	case l.databases > mostDatabases:
		obstacles = append(obstacles, fmt.Sprintf(
			"%d databases have tables, and the limit is %d", l.databases, mostDatabases))
	case needed > l.workers:
		obstacles = append(obstacles, fmt.Sprintf(
			"%d databases have tables, so max_worker_processes must be at least %d", l.databases, needed))
	}
	return obstacles
}
