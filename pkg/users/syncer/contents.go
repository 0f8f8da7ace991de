package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// contents are the schemas and extensions of one database, by name.
type contents struct {
	schemas    map[string]users.Schema
	extensions map[string]users.Extension
}

func readContents(ctx context.Context, conn *pgx.Conn) (contents, error) {
	have := contents{map[string]users.Schema{}, map[string]users.Extension{}}
	var name, owner, schema, version string
	const sql = `SELECT nspname, pg_get_userbyid(nspowner), '', '' FROM pg_namespace
		UNION ALL
		SELECT extname, '', (SELECT nspname FROM pg_namespace WHERE oid = extnamespace), extversion FROM pg_extension`
	err := each(ctx, conn, sql, nil, []any{&name, &owner, &schema, &version}, func() {
		if schema == "" {
			have.schemas[name] = users.Schema{Name: name, Owner: owner}
		} else {
			have.extensions[name] = users.Extension{Name: name, Schema: schema, Version: version}
		}
	})
	if err != nil {
		return have, fmt.Errorf("list the schemas and extensions: %w", err)
	}
	return have, nil
}

// planSchemas gives what comes before the extensions, and what comes after.
func planSchemas(database users.Database, have contents) (steps, drops []step) {
	for _, schema := range database.Schemas {
		actual, exists := have.schemas[schema.Name]
		schema.Owner = schemaOwner(database.Name, schema)
		s := step{entry: entry{users.KindDatabase, database.Name}, about: fmt.Sprintf("schema %q", schema.Name)}
		switch object := "SCHEMA " + pgtext.Identifier(schema.Name); {
		case schema.Absent && exists:
			s.sql = "DROP " + object + " RESTRICT"
			drops = append(drops, s)
		case schema.Absent:
		case !exists:
			s.sql = "CREATE " + object
			if owner := cmp.Or(schema.Owner, databaseOwner(database)); owner != "" {
				s.sql += " AUTHORIZATION " + pgtext.Identifier(owner)
			}
			steps = append(steps, s)
		case schema.Owner != "" && schema.Owner != actual.Owner:
			s.sql = "ALTER " + object + " OWNER TO " + pgtext.Identifier(schema.Owner)
			s.sql += regrantCreate(database, object, actual.Owner)
			steps = append(steps, s)
		}
	}
	return steps, drops
}

// script is what must be known before an extension's script is run.
type script struct {
	// schema is where it would run.
	schema string
	// fixed means that the extension names that schema, and makes it if need be.
	fixed bool
	// planted names a function or an operator that it might take for a built-in one.
	planted string
}

// runsScript reports whether an extension must be installed or updated.
func runsScript(e users.Extension, have contents) bool {
	actual, exists := have.extensions[e.Name]
	return !e.Absent && (!exists || e.Version != "" && e.Version != actual.Version)
}

// readScript looks for planted code unless the extension is marked as trusted,
// in which case the database's owner could install it just as well.
func readScript(ctx context.Context, conn *pgx.Conn, extension users.Extension, have contents) (script, error) {
	s := script{schema: cmp.Or(extension.Schema, have.extensions[extension.Name].Schema, "public")}
	const sql = `WITH versions AS (
			SELECT * FROM pg_available_extension_versions WHERE name = $1
		), target AS (
			SELECT coalesce(max(schema::text), $2) AS name, count(schema) > 0 AS fixed
			FROM versions HAVING count(*) > 0
		), searched AS (
			SELECT oid FROM pg_namespace, target WHERE nspname = target.name
			UNION SELECT extnamespace FROM pg_extension, versions WHERE extname = ANY (requires)
		), code(catalog, object, space, owner) AS (
			SELECT tableoid, oid, pronamespace, proowner FROM pg_proc
			UNION ALL SELECT tableoid, oid, oprnamespace, oprowner FROM pg_operator
		)
		SELECT name, fixed, coalesce((
			SELECT min(pg_describe_object(catalog, object, 0)) FROM code JOIN pg_roles r ON r.oid = owner
			WHERE space IN (TABLE searched) AND NOT rolsuper AND rolname <> current_user
				AND (SELECT NOT bool_and(trusted) FROM versions)
		), '')
		FROM target`
	err := conn.QueryRow(ctx, sql, extension.Name, s.schema).Scan(&s.schema, &s.fixed, &s.planted)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return s, fmt.Errorf("look the extension %q up: %w", extension.Name, err)
	}
	return s, nil
}

func planExtension(database string, extension users.Extension, have contents, script script) (steps []step) {
	actual, exists := have.extensions[extension.Name]
	add := func(sql, refusal string) {
		steps = append(steps, step{
			entry:   entry{users.KindDatabase, database},
			about:   fmt.Sprintf("extension %q", extension.Name),
			sql:     sql,
			refusal: refusal,
		})
	}
	object := "EXTENSION " + pgtext.Identifier(extension.Name)
	if exists && !extension.Absent && extension.Schema != "" && extension.Schema != actual.Schema {
		add("ALTER "+object+" SET SCHEMA "+pgtext.Identifier(extension.Schema), "")
	}
	switch {
	case extension.Absent && exists:
		add("DROP "+object+" RESTRICT", "")
	case !runsScript(extension, have):
	case script.planted != "":
		add("", "its script could run "+script.planted+" with the administrator's rights; give it a schema of its own")
	case exists:
		add("ALTER "+object+" UPDATE TO "+pgtext.Literal(extension.Version), "")
	default:
		if !script.fixed {
			object += " SCHEMA " + pgtext.Identifier(script.schema)
		}
		if extension.Version != "" {
			object += " VERSION " + pgtext.Literal(extension.Version)
		}
		add("CREATE "+object, "")
	}
	return steps
}

// withoutFinishedDrops leaves out the entries whose drops have acted.
func withoutFinishedDrops(d users.Database, toDrop map[Object]bool) users.Database {
	d.Schemas = slices.DeleteFunc(slices.Clone(d.Schemas), func(s users.Schema) bool {
		return s.Absent && !toDrop[Object{users.KindSchema, d.Name, s.Name}]
	})
	d.Extensions = slices.DeleteFunc(slices.Clone(d.Extensions), func(e users.Extension) bool {
		return e.Absent && !toDrop[Object{users.KindExtension, d.Name, e.Name}]
	})
	return d
}

func (p *progress) syncContents(ctx context.Context, conn *pgx.Conn, database users.Database) error {
	if len(database.Schemas)+len(database.Extensions) == 0 {
		return nil
	}
	have, err := readContents(ctx, conn)
	if err != nil {
		return err
	}
	steps, drops := planSchemas(database, have)
	if err := p.run(ctx, conn, steps); err != nil {
		return err
	}
	// One at a time, since each may need those before it.
	for _, extension := range database.Extensions {
		var script script
		if runsScript(extension, have) {
			script, err = readScript(ctx, conn, extension, have)
			if err != nil {
				return err
			}
		}
		steps := planExtension(database.Name, extension, have, script)
		if extension.Absent {
			drops = slices.Concat(steps, drops)
			continue
		}
		if err := p.run(ctx, conn, steps); err != nil {
			return err
		}
	}
	return p.run(ctx, conn, drops)
}
