package syncer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// right is one privilege of one role, on every object of a class.
type right struct{ class, grantee, privilege string }

// rights are those of a database's default roles, less what they inherit.
func rights(database string) (all []right) {
	owner, writer, reader := users.DefaultRoles(database)
	add := func(class, grantee string, privileges ...string) {
		for _, privilege := range privileges {
			all = append(all, right{class, grantee, privilege})
		}
	}
	add("DATABASE", reader, "CONNECT")
	add("DATABASE", writer, "TEMPORARY")
	add("DATABASE", owner, "CREATE")
	add("SCHEMA", reader, "USAGE")
	add("SCHEMA", owner, "CREATE")
	add("TABLE", reader, "SELECT")
	add("TABLE", writer, "INSERT", "UPDATE", "DELETE")
	add("TABLE", owner, "TRUNCATE", "REFERENCES")
	add("SEQUENCE", reader, "SELECT")
	add("SEQUENCE", writer, "USAGE", "UPDATE")
	add("ROUTINE", reader, "EXECUTE")
	add("TYPE", reader, "USAGE")
	return all
}

// defaultPrivilege is a right on whatever a role makes later.
type defaultPrivilege struct {
	right
	creator string
}

func readDefaultPrivileges(ctx context.Context, conn *pgx.Conn, s users.Scope) ([]defaultPrivilege, error) {
	const sql = `SELECT
			CASE defaclobjtype
				WHEN 'r' THEN 'TABLE' WHEN 'S' THEN 'SEQUENCE' WHEN 'f' THEN 'ROUTINE'
				WHEN 'T' THEN 'TYPE' WHEN 'n' THEN 'SCHEMA' ELSE ''
			END,
			pg_get_userbyid(grantee), privilege_type, pg_get_userbyid(defaclrole)
		FROM pg_default_acl, aclexplode(defaclacl)
		WHERE grantee <> defaclrole AND defaclnamespace = CASE $1::text
			WHEN '' THEN 0
			ELSE (SELECT oid FROM pg_namespace WHERE nspname = $1::text)
		END`
	var all []defaultPrivilege
	var p defaultPrivilege
	columns := []any{&p.class, &p.grantee, &p.privilege, &p.creator}
	err := each(ctx, conn, sql, []any{s.Schema}, columns, func() { all = append(all, p) })
	if err != nil {
		return nil, fmt.Errorf("list the default privileges: %w", err)
	}
	return all, nil
}

// alter gives the statement that grants or revokes the privilege in a scope.
func (p defaultPrivilege) alter(s users.Scope, verb, preposition string) string {
	sql := "ALTER DEFAULT PRIVILEGES FOR ROLE " + pgtext.Identifier(p.creator)
	if s.Schema != "" {
		sql += " IN SCHEMA " + pgtext.Identifier(s.Schema)
	}
	grantee := pgtext.Identifier(p.grantee)
	return fmt.Sprintf("%s %s %s ON %sS %s %s", sql, verb, p.privilege, p.class, preposition, grantee)
}

// planDefaultPrivileges covers future objects, with one transaction for each creator. It also
// revokes the default privileges of a role that is to be dropped, since they would block that.
func planDefaultPrivileges(
	database users.Database, s users.Scope, roles []wantedRole, creators []string, have []defaultPrivilege,
) (steps []step) {
	addTransaction := func(statements []string) {
		if len(statements) > 0 {
			e := entry{users.KindDatabase, database.Name}
			steps = append(steps, step{entry: e, about: "default privileges", sql: strings.Join(statements, "; ")})
		}
	}
	wanted := scopeRights(s)
	for _, creator := range creators {
		var grants []string
		for _, r := range wanted {
			p := defaultPrivilege{r, creator}
			// Nobody makes a database inside a database, or a schema inside a schema.
			madeInScope := r.class != "DATABASE" && (r.class != "SCHEMA" || s.Schema == "")
			if madeInScope && r.grantee != creator && !slices.Contains(have, p) {
				grants = append(grants, p.alter(s, "GRANT", "TO"))
			}
		}
		addTransaction(grants)
	}
	var revocations []string
	for _, role := range roles {
		for _, p := range have {
			if role.Absent && p.creator == role.Name && slices.Contains(wanted, p.right) {
				revocations = append(revocations, p.alter(s, "REVOKE", "FROM"))
			}
		}
	}
	addTransaction(revocations)
	return steps
}

// target is an object as GRANT names it.
type target struct{ class, object string }

// planGrants gives each object all its rights in one transaction, since one that
// had only some would seem to have had the others revoked.
func planGrants(database string, due map[target][]right) (steps []step) {
	// A transaction locks each object that it grants on, and has room for only so many locks.
	const batch = 200
	targets := slices.SortedFunc(maps.Keys(due), target.compare)
	for some := range slices.Chunk(targets, batch) {
		objects := map[right][]string{}
		for _, t := range some {
			for _, r := range due[t] {
				objects[r] = append(objects[r], t.object)
			}
		}
		var statements []string
		for r, names := range objects {
			statements = append(statements, fmt.Sprintf("GRANT %s ON %s %s TO %s",
				r.privilege, r.class, strings.Join(names, ", "), pgtext.Identifier(r.grantee)))
		}
		slices.Sort(statements)
		sql := strings.Join(statements, "; ")
		steps = append(steps, step{entry: entry{users.KindDatabase, database}, about: "grants", sql: sql})
	}
	return steps
}

func (t target) compare(other target) int {
	return cmp.Or(strings.Compare(t.class, other.class), strings.Compare(t.object, other.object))
}

// granter keeps the rights of the default roles in one database.
type granter struct {
	*progress
	conn     *pgx.Conn
	database users.Database
	roles    []wantedRole
	have     catalog
	cluster  string
	// due are the rights to grant, and withheld the first few objects that stay without some.
	due      map[target][]right
	withheld []target
}

// withheldLimit bounds the objects that Findings name for one database.
const withheldLimit = 5

// sync looks at every scope before it grants, so that one scope's grants do not change
// how another sees an object. The coverages are moved on only once all has been granted.
func (g *granter) sync(ctx context.Context) error {
	g.due = map[target][]right{}
	var advances []step
	for _, s := range g.database.Scopes() {
		if s.Absent {
			continue
		}
		advance, err := g.checkScope(ctx, s)
		if err != nil {
			return err
		}
		advances = append(advances, advance...)
	}
	for _, t := range g.withheld {
		g.Withheld = append(g.Withheld,
			fmt.Sprintf("%s %s in database %q", strings.ToLower(t.class), t.object, g.database.Name))
	}
	refusedBefore := g.refusals
	if err := g.run(ctx, g.conn, planGrants(g.database.Name, g.due)); err != nil {
		return err
	}
	if g.refusals > refusedBefore {
		return nil
	}
	return g.run(ctx, g.conn, advances)
}

// checkScope covers future objects first, so that none made meanwhile is missed. It then
// adds what existing ones are due, and gives the step that would note them as covered.
func (g *granter) checkScope(ctx context.Context, s users.Scope) ([]step, error) {
	defaults, err := readDefaultPrivileges(ctx, g.conn, s)
	if err != nil {
		return nil, err
	}
	extent, err := readExtent(ctx, g.conn, s, g.cluster)
	if err != nil {
		return nil, err
	}
	reader := s.ReaderRole()
	_, noted := splitComment(g.have.roles[reader].comment)
	c := check{coveredCreators: coveredCreatorsOf(s, defaults)}
	c.stage = stageOf(noted.Coverage, extent.place, len(c.coveredCreators) > 0)
	if c.stage == stageRoutine {
		c.upTo = noted.Coverage.UpTo
		extent.UpTo = max(extent.UpTo, c.upTo)
	}

	var steps []step
	if c.stage == stageFirst && noted.Coverage.place != extent.place {
		// Without this, the default privileges would make a first check that was cut short pass for a finished one.
		steps = append(steps, g.planCoverage(reader, coverage{place: extent.place}))
	}
	steps = append(steps, planDefaultPrivileges(g.database, s, g.roles, g.creators(s), defaults)...)
	if err := g.run(ctx, g.conn, steps); err != nil {
		return nil, err
	}

	err = readMissingRights(ctx, g.conn, s, g.have.superusers(), func(l missingRight) {
		t := target{l.class, l.object}
		if c.grants(l) {
			g.due[t] = append(g.due[t], l.right)
		} else if !l.held {
			g.noteWithheld(t)
		}
		if l.class != "DATABASE" {
			extent.UpTo = max(extent.UpTo, l.oid)
		}
	})
	if err != nil || extent == noted.Coverage {
		return nil, err
	}
	return []step{g.planCoverage(reader, extent)}, nil
}

// creators lists the roles whose future objects a scope covers. What a superuser makes
// may be an extension, whose objects must keep their own rights.
func (g *granter) creators(s users.Scope) []string {
	return slices.DeleteFunc(owners(withinScope(s, g.database), g.roles), func(name string) bool {
		return g.have.roles[name].Superuser || g.have.toDrop[roleNamed(name)]
	})
}

func (g *granter) planCoverage(reader string, covered coverage) step {
	sql := amendNote(reader, g.have.roles[reader].comment, func(n *note) { n.Coverage = covered })
	return step{entry: entry{users.KindDatabase, g.database.Name}, about: "grants", vital: true, sql: sql}
}

// noteWithheld keeps the first objects by name, so that the list does not change from pass to pass.
func (g *granter) noteWithheld(t target) {
	if at, listed := slices.BinarySearchFunc(g.withheld, t, target.compare); !listed {
		g.withheld = slices.Insert(g.withheld, at, t)
		g.withheld = g.withheld[:min(len(g.withheld), withheldLimit)]
	}
}

func (have catalog) superusers() (oids []uint32) {
	for _, role := range have.roles {
		if role.Superuser {
			oids = append(oids, role.oid)
		}
	}
	return oids
}
