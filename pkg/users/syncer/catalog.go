package syncer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/howdah-pg/howdah/pkg/users"
)

// catalog is what a server has in common to all its databases, by name.
type catalog struct {
	// self is the role that reads it, and version is server_version_num.
	self      string
	version   int
	roles     map[string]actualRole
	databases map[string]actualDatabase
	// encodings give PostgreSQL's own name for each that the spec names.
	encodings map[string]string
	// inside has the schemas and extensions of the databases in which the spec would drop
	// some, and unread says why such a database could not be read.
	inside map[Object]identity
	unread map[string]error

	// The rest is from the ledger, and is empty if that could not be kept.
	toDrop        map[Object]bool
	removed, made map[string]uint32
}

// each runs a query, and calls visit with each row scanned into columns.
func each(ctx context.Context, conn *pgx.Conn, sql string, args, columns []any, visit func()) error {
	// A failed query gives rows that hold its error.
	rows, _ := conn.Query(ctx, sql, args...)
	_, err := pgx.ForEachRow(rows, columns, func() error {
		visit()
		return nil
	})
	return err
}

// readRoles takes passwords from known if the server does not show them.
func readRoles(ctx context.Context, conn *pgx.Conn, known map[string]string) (catalog, error) {
	have := catalog{roles: map[string]actualRole{}}
	const sql = `SELECT current_user, current_setting('server_version_num')::int,
		has_table_privilege('pg_authid', 'SELECT')`
	var showsPasswords bool
	if err := conn.QueryRow(ctx, sql).Scan(&have.self, &have.version, &showsPasswords); err != nil {
		return have, fmt.Errorf("ask who the administrator is: %w", err)
	}
	if err := have.readAttributes(ctx, conn, showsPasswords, known); err != nil {
		return have, fmt.Errorf("list the roles: %w", err)
	}
	if err := have.readMemberships(ctx, conn); err != nil {
		return have, fmt.Errorf("list the memberships: %w", err)
	}
	return have, nil
}

func (have *catalog) readAttributes(
	ctx context.Context, conn *pgx.Conn, showsPasswords bool, known map[string]string,
) error {
	sql := `SELECT r.oid, rolname, rolcanlogin, rolsuper, rolcreatedb, rolcreaterole, NOT rolinherit,
			rolreplication, rolbypassrls, rolconnlimit,
			nullif(rolvaliduntil, 'infinity'), coalesce(rolpassword, ''), coalesce(description, ''), setconfig
		FROM pg_roles r
		LEFT JOIN pg_shdescription ON objoid = r.oid AND classoid = 'pg_authid'::regclass
		LEFT JOIN pg_db_role_setting ON setrole = r.oid AND setdatabase = 0`
	if showsPasswords {
		sql = strings.Replace(sql, "pg_roles", "pg_authid", 1)
	}
	var name, verifier string
	var scanned actualRole
	var limit int32
	var expiry pgtype.Timestamptz
	var settings []string
	columns := []any{
		&scanned.oid, &name, &scanned.Login, &scanned.Superuser, &scanned.CreateDatabase, &scanned.CreateRole,
		&scanned.NoInherit, &scanned.Replication, &scanned.BypassRLS,
		&limit, &expiry, &verifier, &scanned.comment, &settings,
	}
	return each(ctx, conn, sql, nil, columns, func() {
		role := scanned
		role.ConnectionLimit = new(limit)
		role.settings = parseSettings(settings)
		role.memberOf = map[string]bool{}
		role.ValidUntil = expiry.Time
		if expiry.InfinityModifier == pgtype.NegativeInfinity {
			role.ValidUntil = time.Unix(0, 0)
		}
		if showsPasswords {
			role.verifier = new(verifier)
		} else if remembered, ok := known[name]; ok {
			role.verifier = &remembered
		}
		have.roles[name] = role
	})
}

func (have *catalog) readMemberships(ctx context.Context, conn *pgx.Conn) error {
	// A role's creator is given a grant that allows only administering it, and set_option leaves that out.
	sql := `SELECT pg_get_userbyid(member), pg_get_userbyid(roleid), bool_or(inherit_option)
		FROM pg_auth_members WHERE set_option GROUP BY member, roleid`
	if have.version < grantOptionsSince {
		sql = `SELECT pg_get_userbyid(member), pg_get_userbyid(roleid), true FROM pg_auth_members`
	}
	var name, group string
	var inherited bool
	return each(ctx, conn, sql, nil, []any{&name, &group, &inherited}, func() {
		if member, listed := have.roles[name]; listed {
			member.memberOf[group] = inherited
		}
	})
}

func (have *catalog) readDatabases(ctx context.Context, conn *pgx.Conn, spec users.Spec) error {
	have.databases, have.encodings = map[string]actualDatabase{}, map[string]string{}
	var name, canonical string
	var database actualDatabase
	var settings, grantees, encodings []string
	// The column with the ICU locale was renamed in 17. Howdah's own sessions are
	// brief, and DROP DATABASE waits for them, so they do not count as clients.
	const sql = `SELECT d.oid, datname, pg_get_userbyid(datdba), pg_encoding_to_char(encoding), datcollate,
			coalesce(to_jsonb(d) ->> 'daticulocale', to_jsonb(d) ->> 'datlocale', ''),
			coalesce(description, ''), setconfig, clients,
			datistemplate, datallowconn, datconnlimit,
			coalesce(has_database_privilege('public', d.oid, 'CONNECT'), false),
			ARRAY(SELECT pg_get_userbyid(grantee)::text FROM aclexplode(datacl)
			WHERE privilege_type = 'CONNECT' AND grantee <> 0)
		FROM pg_database d
		LEFT JOIN pg_shdescription ON objoid = d.oid AND classoid = d.tableoid
		LEFT JOIN pg_db_role_setting ON setdatabase = d.oid AND setrole = 0
		LEFT JOIN (
			SELECT datid, array_agg(DISTINCT usename::text) clients FROM pg_stat_activity
			WHERE usename IS NOT NULL AND NOT (usename = current_user AND starts_with(application_name, 'howdah'))
			GROUP BY datid
		) a ON datid = d.oid`
	columns := []any{
		&database.oid, &name, &database.owner, &database.Encoding, &database.Libc, &database.ICU,
		&database.comment, &settings,
		&database.clients, &database.template, &database.allowsConnections,
		&database.connectionLimit, &database.open, &grantees,
	}
	err := each(ctx, conn, sql, nil, columns, func() {
		database.settings, database.admits = parseSettings(settings), setOf(grantees)
		have.databases[name] = database
	})
	if err != nil {
		return fmt.Errorf("list the databases: %w", err)
	}
	for _, database := range spec.Databases {
		encodings = append(encodings, database.Encoding)
	}
	const encodingsSQL = `SELECT DISTINCT given, pg_encoding_to_char(pg_char_to_encoding(given::name))::text
		FROM unnest($1::text[]) given`
	err = each(ctx, conn, encodingsSQL, []any{encodings}, []any{&name, &canonical}, func() {
		have.encodings[name] = canonical
	})
	if err != nil {
		return fmt.Errorf("look the encodings up: %w", err)
	}
	return nil
}
