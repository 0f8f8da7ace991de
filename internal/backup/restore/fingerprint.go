package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// relation is a table, a system catalog or a sequence of an import's source.
type relation struct {
	// Name is qualified, and quoted for SQL.
	Name                        string
	Sequence, Catalog, Readable bool
}

// fingerprints has one for each relation of a database that the login can read, by name.
type fingerprints map[string]string

// relationsSQL leaves out what no dump holds: the statistics that autovacuum writes,
// materialized views, temporary tables, and on a standby unlogged ones. Users' objects come first.
const relationsSQL = `SELECT format('%I.%I', nspname, relname), relkind = 'S', nspname = 'pg_catalog',
		has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'S') AND NOT relisshared AND nspname <> 'information_schema'
		AND (relpersistence = 'p' OR relpersistence = 'u' AND NOT pg_is_in_recovery())
		AND NOT (nspname = 'pg_catalog' AND relname IN ('pg_statistic', 'pg_statistic_ext_data'))
	ORDER BY 3, 1`

func listRelations(ctx context.Context, conn *pgx.Conn) ([]relation, error) {
	rows, _ := conn.Query(ctx, relationsSQL)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
}

// fingerprint reads a table's row headers alone. An insert or a delete changes the count,
// and every new version of a row has a new xmin. Vacuum changes neither, even when it freezes.
func (r relation) fingerprint(ctx context.Context, conn *pgx.Conn) (text string, err error) {
	sql := "SELECT concat(count(*), ' ', sum(xmin::text::int8)) FROM ONLY " + r.Name
	switch {
	case r.Sequence:
		sql = "SELECT concat(last_value, ' ', is_called) FROM " + r.Name
	case r.Name == "pg_catalog.pg_namespace":
		// These stay behind when a session has used a temporary table.
		sql += " WHERE nspname !~ '^pg_(toast_)?temp_'"
	}
	if err := conn.QueryRow(ctx, sql).Scan(&text); err != nil {
		return "", fmt.Errorf("read %q: %w", r.Name, err)
	}
	return text, nil
}

func fingerprintDatabase(ctx context.Context, conn *pgx.Conn) (fingerprints, error) {
	relations, err := listRelations(ctx, conn)
	if err != nil {
		return nil, err
	}
	all := fingerprints{}
	for _, r := range relations {
		if !r.Readable {
			continue
		}
		all[r.Name], err = r.fingerprint(ctx, conn)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// compareDatabase notes how a database differs from its fingerprints. If no transaction
// has ended since, only sequences can: nextval needs none.
func (f *findings) compareDatabase(ctx context.Context, conn *pgx.Conn, before fingerprints, quiet bool) error {
	database := conn.Config().Database
	relations, err := listRelations(ctx, conn)
	if err != nil {
		return err
	}
	for _, r := range relations {
		if !r.Readable || quiet && !r.Sequence || f.enough() {
			continue
		}
		now, err := r.fingerprint(ctx, conn)
		switch {
		case err != nil:
			return err
		case now == before[r.Name]:
		case r.Catalog:
			// The catalogs come last, and one is enough.
			f.changes = append(f.changes, fmt.Sprintf("definitions or large objects in database %q", database))
			return nil
		default:
			f.changes = append(f.changes, fmt.Sprintf("%q in database %q", r.Name, database))
		}
	}
	hidden := func(r relation) bool { return r.Name == "pg_catalog.pg_largeobject" && !r.Readable }
	if quiet || !slices.ContainsFunc(relations, hidden) {
		return nil
	}
	var hasLargeObjects bool
	err = conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_largeobject_metadata)").Scan(&hasLargeObjects)
	if err != nil {
		return err
	}
	if hasLargeObjects {
		return errors.New("the login cannot read pg_largeobject")
	}
	return nil
}

// fingerprintRoles covers passwords only where the login can read, and so import, them.
func fingerprintRoles(ctx context.Context, conn *pgx.Conn) (text string, err error) {
	var superuser bool
	err = conn.QueryRow(ctx, `SELECT current_setting('is_superuser')::bool, concat(
		(SELECT string_agg(r::text, ',' ORDER BY r.oid) FROM pg_roles r),
		(SELECT concat(count(*), ' ', sum(xmin::text::int8)) FROM pg_auth_members),
		(SELECT concat(count(*), ' ', sum(xmin::text::int8)) FROM pg_db_role_setting))`).Scan(&superuser, &text)
	if err != nil || !superuser {
		return text, err
	}
	passwords, err := relation{Name: "pg_authid"}.fingerprint(ctx, conn)
	return text + " " + passwords, err
}

// tablesBeingWritten names users' tables that a transaction has written to, and not yet committed.
func tablesBeingWritten(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	rows, _ := conn.Query(ctx, `SELECT DISTINCT format('%I.%I', nspname, relname)
		FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_namespace n ON n.oid = relnamespace
		WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND mode = 'RowExclusiveLock' AND relkind = 'r' AND relpersistence <> 't' AND nspname <> 'pg_catalog'
			AND virtualtransaction IN (SELECT virtualtransaction FROM pg_locks WHERE locktype = 'transactionid')
		ORDER BY 1`)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func listDatabases(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	rows, _ := conn.Query(ctx, `SELECT datname::text FROM pg_catalog.pg_database
		WHERE datallowconn AND NOT datistemplate ORDER BY datname`)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
