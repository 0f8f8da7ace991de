package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// No trigger fires for what belongs to the whole server, so the two sides are compared. The text
// must be the same in every version.

// global is one fact. Its value may be a password's verifier, so only the subject is ever shown.
type global struct {
	Subject, Value string
	// Mend is the statement that makes it true on the other side, if it is one that can be carried over.
	Mend string
}

const globalsQuery = `WITH roles AS (SELECT * FROM pg_authid WHERE NOT starts_with(rolname, 'pg_')),
		databases AS (SELECT * FROM pg_database WHERE datname <> 'template0')
	SELECT 'the role ' || rolname, ROW(rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolreplication,
		rolbypassrls)::text, '' FROM roles
	UNION ALL SELECT 'the login of ' || rolname,
		ROW(rolcanlogin, rolconnlimit, rolpassword, coalesce(rolvaliduntil, 'infinity'))::text,
		format('ALTER ROLE %I %s CONNECTION LIMIT %s PASSWORD %L VALID UNTIL %L', rolname,
			CASE WHEN rolcanlogin THEN 'LOGIN' ELSE 'NOLOGIN' END, rolconnlimit, rolpassword,
			coalesce(rolvaliduntil, 'infinity')) FROM roles
	UNION ALL SELECT 'the comment on the role ' || rolname, coalesce(description, ''),
		format('COMMENT ON ROLE %I IS %L', rolname, description)
		FROM roles, shobj_description(oid, 'pg_authid') description
	UNION ALL SELECT format('the membership of %s in %s', rolname, pg_get_userbyid(roleid)),
		ROW(bool_or(admin_option), bool_or(coalesce((to_jsonb(m) -> 'inherit_option')::bool, rolinherit)),
			bool_or(coalesce((to_jsonb(m) -> 'set_option')::bool, true)))::text, ''
		FROM pg_auth_members m JOIN roles ON roles.oid = member GROUP BY rolname, roleid
	UNION ALL SELECT 'the database ' || datname,
		ROW(oid, pg_get_userbyid(datdba), datistemplate, datallowconn, datconnlimit, ARRAY(
			SELECT ROW(grantee::regrole, privilege_type, is_grantable)::text COLLATE "C"
			FROM aclexplode(coalesce(datacl, acldefault('d', datdba))) ORDER BY 1))::text, '' FROM databases
	UNION ALL SELECT 'the comment on the database ' || datname, coalesce(description, ''),
		format('COMMENT ON DATABASE %I IS %L', datname, description)
		FROM databases, shobj_description(oid, 'pg_database') description
	UNION ALL SELECT format('the parameter %s of %s in %s', lower(split_part(setting, '=', 1)),
			coalesce(rolname, 'all roles'), coalesce(datname, 'all databases')),
		translate(substr(setting, strpos(setting, '=')), ' "', ''), ''
		FROM pg_db_role_setting CROSS JOIN unnest(setconfig) setting
		LEFT JOIN pg_authid r ON r.oid = setrole LEFT JOIN pg_database d ON d.oid = setdatabase
	UNION ALL SELECT 'the rights on the parameter ' || parname,
		ARRAY(SELECT item::text COLLATE "C" FROM unnest(paracl) item ORDER BY 1)::text, '' FROM pg_parameter_acl
	UNION ALL SELECT 'the tablespace ' || spcname, ROW(pg_get_userbyid(spcowner), spcoptions)::text, ''
		FROM pg_tablespace`

// compareGlobals gives the statements that make the target's as the source's are, and names what differs otherwise.
func compareGlobals(source, target []global) (mends, differing []string) {
	present := map[string]string{}
	for _, fact := range target {
		present[fact.Subject] = fact.Value
	}
	for _, fact := range source {
		value, exists := present[fact.Subject]
		delete(present, fact.Subject)
		switch {
		case exists && value == fact.Value:
		case exists && fact.Mend != "":
			mends = append(mends, fact.Mend)
		case fact.Mend == "":
			differing = append(differing, fact.Subject)
		}
	}
	return mends, append(differing, slices.Sorted(maps.Keys(present))...)
}

// checkGlobals gives what is left to be carried over.
func (p pair) checkGlobals(ctx context.Context) (mends []string, err error) {
	read := func(conn session) ([]global, error) { return rowsOf[global](ctx, conn, globalsQuery) }
	source, target, err := onBoth(p, read)
	if err != nil {
		return nil, fmt.Errorf("read the roles and databases: %w", err)
	}
	mends, differing := compareGlobals(source, target)
	if len(differing) > 0 {
		return nil, broken("roles or databases have changed (%s)", report.List(differing))
	}
	return mends, nil
}

func (p pair) carryGlobals(ctx context.Context) error {
	mends, err := p.checkGlobals(ctx)
	if err != nil {
		return err
	}
	for _, mend := range mends {
		if err := p.target.run(ctx, mend); err != nil {
			return fmt.Errorf("carry a password or a comment over: %w", err)
		}
	}
	return nil
}

// checkOwners finds REASSIGN OWNED, which no trigger tells of.
func (p pair) checkOwners(ctx context.Context) error {
	const query = `SELECT coalesce(sum(hashtextextended((what || pg_get_userbyid(owner)) COLLATE "C", 0)), 0)::text
		FROM (SELECT ` + qualifiedName + `, c.relowner ` + usersRelations + ` AND c.relkind NOT IN ('i', 'I')
			UNION ALL SELECT nspname, nspowner FROM pg_namespace
				WHERE NOT starts_with(nspname, 'pg_') AND nspname <> 'information_schema'
			UNION ALL SELECT proname, proowner FROM pg_proc WHERE oid >= 16384
				AND NOT starts_with(pronamespace::regnamespace::text, 'pg_')
		) objects (what, owner)`
	source, target, err := onBoth(p, func(conn session) (string, error) { return valueOf[string](ctx, conn, query) })
	if err == nil && source != target {
		return broken("objects or their owners have changed in database %s", p.Name)
	}
	return err
}
