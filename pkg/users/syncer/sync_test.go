package syncer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestEveryAttributeIsSetPutBackAndTakenBack(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		b, app := newBench(t, binDir, true), user("app", "pg_monitor", "team")
		app.Attributes = users.Attributes{
			Login: true, CreateDatabase: true, CreateRole: true, NoInherit: true, Replication: true, BypassRLS: true,
			ConnectionLimit: new(int32(7)), ValidUntil: time.Date(2099, 1, 2, 3, 4, 5, 0, time.UTC),
		}
		app.Parameters = map[string]string{
			"search_path": `"$user", "A b", public`,
			"work_mem":    "8192kB",
			"timezone":    "Asia/Tokyo",
			"a.b.c":       `it's \`,
		}
		spec := users.Spec{Roles: []users.Role{app, {Name: "team"}}}
		const describe = `SELECT rolsuper, rolcreatedb, rolcreaterole, rolinherit, rolreplication, rolbypassrls,
			rolconnlimit, extract(year FROM rolvaliduntil),
			pg_has_role('pg_monitor', 'MEMBER'), pg_has_role('team', 'USAGE'),
			current_setting('search_path'), current_setting('work_mem'), current_setting('a.b.c', true)
			FROM pg_roles WHERE rolname = 'app'`
		for _, byHand := range []string{
			"SELECT",
			`ALTER ROLE app NOLOGIN SUPERUSER NOCREATEDB INHERIT CONNECTION LIMIT 1
					VALID UNTIL '-infinity' PASSWORD NULL;
				ALTER ROLE app RESET ALL; REVOKE pg_monitor FROM app`,
		} {
			b.pg.Exec(t, "postgres", byHand)
			b.converge(spec)
			b.expect("app", "postgres", describe, `f t t f t t 7 2099 t f "$user", "A b", public 8MB it's \`)
		}

		b.pg.Exec(t, "postgres", "GRANT pg_signal_backend TO app", "ALTER ROLE app SET jit = off",
			"CREATE ROLE undeclared",
			"DO $$ BEGIN EXECUTE format('COMMENT ON ROLE app IS %L', "+
				"E'Ask Ops\n' || shobj_description('app'::regrole, 'pg_authid')); END $$")
		b.converge(users.Spec{Roles: []users.Role{{Name: "app", Attributes: users.Attributes{Login: true}}}})
		b.expect("app", "postgres", describe, `f f f t f f -1 Infinity f f "$user", public 4MB`+" ")
		b.expect("app", "postgres", `SELECT pg_has_role('pg_signal_backend', 'MEMBER'), current_setting('jit'),
			shobj_description('app'::regrole, 'pg_authid'),
			'undeclared'::regrole, 'team'::regrole`, "t off Ask Ops undeclared team")
		if b.login("app", "hunter2") != "app" || strings.Contains(b.pg.Log(t), "hunter2") {
			t.Error("the password was cleared, or reached the server")
		}
	})
}

func TestGrantsCoverExistingAndFutureObjects(t *testing.T) {
	eachAdministrator(t, func(b *bench) {
		shop := users.Database{
			Name:       "shop",
			Owner:      "app",
			Schemas:    []users.Schema{{Name: "sales"}},
			Extensions: []users.Extension{{Name: "citext", Schema: "sales"}},
		}
		spec := users.Spec{Roles: []users.Role{user("app")}, Databases: []users.Database{shop}}
		b.converge(spec)
		const objects = `CREATE TABLE %[1]s (id serial); CREATE FUNCTION %[1]s() RETURNS int RETURN 1;
			REVOKE ALL ON FUNCTION %[1]s FROM PUBLIC`
		b.expect("app", "shop", fmt.Sprintf(objects, "sales.old")+"; REVOKE ALL ON DATABASE shop FROM PUBLIC", "")
		spec.Databases[0].DefaultRoles = true
		spec.Roles = append(
			spec.Roles,
			user("viewer", "shop_reader"),
			user("clerk", "shop_writer"),
			user("migrator", "shop_owner"),
		)
		b.converge(spec)
		b.expect("app", "shop", "CREATE SCHEMA later;"+fmt.Sprintf(objects, "later.new"), "")
		b.expect("migrator", "shop", fmt.Sprintf(objects, "public.migrated"), "")
		check := func() {
			for _, name := range []string{"sales.old", "later.new", "public.migrated"} {
				write := fmt.Sprintf("INSERT INTO %s DEFAULT VALUES; UPDATE %[1]s SET id = 0; DELETE FROM %[1]s", name)
				b.expect("clerk", "shop", write, "")
				b.expect("viewer", "shop", fmt.Sprintf("SELECT count(*), %s() FROM %[1]s", name), "0 1")
				b.expect("viewer", "shop", "DELETE FROM "+name, "permission denied")
				b.expect("clerk", "shop", "DROP TABLE "+name, "must be owner")
			}
			b.expect("clerk", "shop", "CREATE TABLE sales.t ()", "permission denied")
		}
		check()

		spec.Roles[2].MemberOf = []string{"shop_reader"}
		spec.Roles[3].Absent = true
		b.converge(spec, "objects in database shop")
		b.expect("clerk", "shop", "DELETE FROM sales.old", "permission denied")
		b.expect("migrator", "shop", "DROP TABLE migrated; DROP FUNCTION migrated", "")
		b.converge(spec)
		b.expect("app", "shop", "SELECT to_regrole('migrator') IS NULL", "t")

		spec.Roles[0].Absent = true
		b.converge(spec, "owner of database shop")
		if result, _ := b.Sync(b.t.Context(), spec); result.Steps != 1 {
			b.t.Errorf("a blocked drop takes %d steps", result.Steps)
		}
	})
}

func TestDatabasesAreMadeChangedAndDroppedOnlyOnRequest(t *testing.T) {
	eachAdministrator(t, func(b *bench) {
		spec := users.Spec{Roles: []users.Role{user("app"), user("other")}, Databases: []users.Database{
			{
				Name:         "shop",
				Owner:        "app",
				DefaultRoles: true,
				Locale:       users.Locale{Encoding: "iso-8859-1", Libc: "C"},
				Parameters:   map[string]string{"search_path": "a, b"},
				Schemas: []users.Schema{
					{Name: "a"},
					{Name: "b", Owner: "other"},
				},
				Extensions: []users.Extension{{Name: "hstore", Version: "1.7"}},
			},
			{Name: "german", Locale: users.Locale{ICU: "de-DE"}},
		}}
		b.converge(spec)
		const describe = `SELECT current_setting('server_encoding'), current_setting('search_path'),
			extversion, extnamespace::regnamespace,
			(SELECT string_agg(nspowner::regrole::text, ',' ORDER BY nspname)
				FROM pg_namespace WHERE length(nspname) = 1)
			FROM pg_extension WHERE extname = 'hstore'`
		b.expect("app", "shop", describe, "LATIN1 a, b 1.7 public app,other")
		b.expect("app", "german", "SELECT 'ä' < 'b'", "t")
		b.pg.Exec(b.t, "shop", "ALTER SCHEMA b OWNER TO app", "DROP SCHEMA a", "ALTER DATABASE shop OWNER TO other")
		shop := &spec.Databases[0]
		shop.Parameters, shop.Extensions[0].Version = nil, "1.8"
		b.converge(spec)
		b.expect("app", "shop", "CREATE TABLE a.t (h hstore);"+describe, `LATIN1 "$user", public 1.8 public app,other`)

		b.converge(users.Spec{Roles: spec.Roles})
		b.expect("app", "shop", "SELECT pg_has_role('shop_owner', 'USAGE')", "t")
		shop.Encoding = "UTF8"
		shop.Schemas[0].Absent = true
		shop.Schemas[1].Absent = true
		shop.Extensions[0].Absent = true
		b.converge(spec, `shop: encoding: it is "LATIN1", and cannot be changed once the database exists; `+
			`extension "hstore": cannot drop extension hstore because other objects depend on it: `+
			`column h of table a.t`)
		b.expect("app", "shop", "SELECT count(*), to_regnamespace('b') IS NULL FROM a.t", "0 t")

		session := b.pg.Conn(b.t, "shop")
		shop.Absent, spec.Roles[0].Absent = true, true
		b.converge(spec, "shop: it cannot be dropped while it has sessions",
			"app: role \"app\" cannot be dropped because some objects depend on it: owner of database shop")
		b.pg.Exec(b.t, "postgres", fmt.Sprintf("SELECT pg_terminate_backend(%d, 60000)", session.PgConn().PID()))
		b.converge(spec)
		b.expect("other", "postgres", "SELECT count(*) FROM pg_roles WHERE rolname ~ '^(shop|app)'", "0")
	})
}

func TestAFailingEntryStopsNoOther(t *testing.T) {
	eachAdministrator(t, func(b *bench) {
		picky := user("picky", "nobody")
		picky.Parameters = map[string]string{"work_mem": "hunter3"}
		b.converge(users.Spec{
			Roles: []users.Role{
				{Name: "clear", Verifier: "hunter2"},
				picky,
				{Name: b.Config.User, Attributes: users.Attributes{Superuser: true}},
				user("app"),
			},
			Databases: []users.Database{
				{Name: "orphan", Owner: "nobody", Schemas: []users.Schema{{Name: "s"}}},
				{Name: "shop", Owner: "app", Extensions: []users.Extension{{Name: "../nothing"}, {Name: "citext"}}},
			},
		}, "clear: the password is not", "it is the administrator", `picky: role "nobody" does not exist; `+
			`parameter work_mem: invalid value for parameter "work_mem": the value`,
			`orphan: role "nobody" does not exist`, `shop: extension "../nothing"`)
		b.expect("picky", "shop", "SELECT 'a'::citext = 'A'", "t")
	})
}

func TestATwinActsAsItsRoleUntilItIsRetired(t *testing.T) {
	eachAdministrator(t, func(b *bench) {
		for _, stage := range []struct{ own, twin, want string }{
			{"a", "", "app,"},
			{"a", "b", "app,app"},
			{"", "", "app,app"},
			{"", "b", ",app"},
			{"a", "b", "app,app"},
			{"a", "", "app,"},
			{"", "", "app,"},
		} {
			verifiers := map[string]string{"a": verifierOf("a"), "b": verifierOf("b")}
			b.converge(users.Spec{
				Roles: []users.Role{
					{
						Name:         "app",
						Attributes:   users.Attributes{Login: true},
						Verifier:     verifiers[stage.own],
						TwinVerifier: verifiers[stage.twin],
					},
				},
			})
			if got := b.login("app", "a") + "," + b.login(users.Twin("app"), "b"); got != stage.want {
				b.t.Errorf("%v: got %s", stage, got)
			}
		}
		b.expect("app", "postgres", `ALTER ROLE app SET search_path = sales, "A b"`, "")
		b.converge(users.Spec{
			Roles: []users.Role{
				{Name: "app", Attributes: users.Attributes{Login: true}, TwinVerifier: verifierOf("b")},
			},
		})
		b.expect(users.Twin("app"), "postgres", "SHOW search_path", `sales, "A b"`)
		b.converge(users.Spec{Roles: []users.Role{{Name: "app", Absent: true}}})
		b.expect("postgres", "postgres", "SELECT count(*) FROM pg_roles WHERE rolname ~ 'app$'", "0")
	})
}

func TestAnyNameWorks(t *testing.T) {
	eachAdministrator(t, func(b *bench) {
		var spec users.Spec
		for _, name := range []string{
			"Shop", "a b", `O'Brien "$$"; --`, `%s\`, "/../x", "象\né", "current_user",
			strings.Repeat("é", 28), strings.Repeat("é", 27) + "x",
		} {
			_, _, reader := users.DefaultRoles(name)
			role := user(name, reader)
			role.TwinVerifier = verifierOf("twin")
			role.Parameters = map[string]string{"search_path": pgtext.Identifier(name)}
			spec.Roles = append(spec.Roles, role)
			spec.Databases = append(spec.Databases, users.Database{
				Name:         name,
				Owner:        name,
				DefaultRoles: true,
				Schemas:      []users.Schema{{Name: name}},
				Extensions:   []users.Extension{{Name: "citext", Schema: name}},
			})
		}
		b.converge(spec)
		for _, role := range spec.Roles {
			table := pgtext.Identifier(role.Name)
			b.expect(users.Twin(role.Name), role.Name, "CREATE TABLE "+table+" (c citext); "+
				"REVOKE ALL ON "+table+" FROM "+pgtext.Identifier(role.MemberOf[0])+
				"; SELECT current_user = current_schema() AND current_user = current_database()", "t")
		}
		b.converge(spec)
	})
}

func TestAnOwnersCodeIsNeverRun(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		b := newBench(t, binDir, true)
		spec := users.Spec{Roles: []users.Role{user("app")}, Databases: []users.Database{{Name: "shop", Owner: "app"}}}
		b.converge(spec)
		sql := `CREATE VIEW pg_namespace AS SELECT 1/0 AS nspname; CREATE TABLE t ();
			ALTER DATABASE shop SET search_path = public, pg_catalog; ALTER DATABASE shop SET role = app;`
		for name, signature := range map[string]string{
			"pg_get_userbyid":     "(oid) RETURNS name",
			"has_table_privilege": "(text, oid, text) RETURNS bool",
			"starts_with":         "(name, text) RETURNS bool",
			"same_name":           "(name, name) RETURNS bool",
			"same_text":           "(text, text) RETURNS bool",
			"same_oid":            "(oid, oid) RETURNS bool",
		} {
			sql += "CREATE FUNCTION " + name + signature + " LANGUAGE plpgsql " +
				"AS $$ BEGIN RAISE 'hijack' USING DETAIL = upper('planted code ran'); END $$;"
		}
		for _, kind := range []string{"name", "text", "oid"} {
			sql += fmt.Sprintf("CREATE OPERATOR = (FUNCTION = same_%s, LEFTARG = %[1]s, RIGHTARG = %[1]s);", kind)
		}
		b.expect("app", "shop", sql+"ALTER DATABASE shop SET default_transaction_read_only = on", "")
		shop := &spec.Databases[0]
		shop.DefaultRoles, shop.Schemas = true, []users.Schema{{Name: "tools"}}
		shop.Extensions = []users.Extension{
			{Name: "citext"},
			{Name: "pg_buffercache", Schema: "tools"},
			{Name: "dblink"},
		}
		b.converge(spec, `shop: extension "dblink": its script could run function public.`)
		if strings.Contains(b.pg.Log(t), "PLANTED CODE RAN") {
			t.Error("it was run")
		}
		b.expect("app", "shop", "SELECT FROM tools.pg_buffercache", "permission denied")
		b.expect("postgres", "shop", "SELECT 'a'::text = 'b'::text", "hijack")
	})
}

func TestAnOwnersTimeoutsEndNoPass(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		b := newBench(t, binDir, true)
		spec := users.Spec{Roles: []users.Role{user("app")}, Databases: []users.Database{{Name: "shop", Owner: "app"}}}
		b.converge(spec)
		b.expect("app", "shop", `DO $$ DECLARE timeout text; BEGIN
			FOR timeout IN SELECT name FROM pg_settings
				WHERE name LIKE '%timeout' AND context = 'user' AND name <> 'tcp_user_timeout' LOOP
				EXECUTE format('ALTER DATABASE shop SET %I = 1', timeout);
			END LOOP; END $$`, "")
		spec.Databases[0].DefaultRoles, spec.Databases[0].Extensions = true, []users.Extension{{Name: "citext"}}
		b.converge(spec)
	})
}

func TestAnExtensionThatNamesItsSchemaIsLeftToMakeIt(t *testing.T) {
	steps := planExtension("shop", users.Extension{Name: "pgmq"}, contents{}, script{schema: "pgmq", fixed: true})
	if len(steps) != 1 || steps[0].sql != `CREATE EXTENSION "pgmq"` {
		t.Error(steps)
	}
}
