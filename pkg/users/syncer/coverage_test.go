package syncer

import (
	"fmt"
	"testing"

	"github.com/howdah-pg/howdah/pkg/users"
)

const denied = "permission denied"

func shopWithRoles() users.Spec {
	return users.Spec{
		Roles: []users.Role{
			user("app"),
			user("viewer", "shop_reader"),
			user("seller", "shop_sales_reader"),
			user("other"),
			user("auditor"),
		},
		Databases: []users.Database{
			{
				Name:         "shop",
				Owner:        "app",
				DefaultRoles: true,
				Schemas:      []users.Schema{{Name: "sales", DefaultRoles: true}},
			},
		},
	}
}

func TestARevokeStandsAndNewObjectsAreCovered(t *testing.T) {
	t.Parallel()
	eachAdministrator(t, func(b *bench) {
		spec := shopWithRoles()
		// This makes an administrator that is no superuser a member of the role other.
		spec.Databases = append(spec.Databases, users.Database{Name: "others", Owner: "other"})
		b.converge(spec)
		b.pg.Exec(b.t, "shop", "GRANT CONNECT ON DATABASE shop TO other", "GRANT ALL ON SCHEMA sales TO other")
		const everyone = "PUBLIC, shop_reader, shop_writer, shop_owner, " +
			"shop_sales_reader, shop_sales_writer, shop_sales_owner"
		const objects = `CREATE TABLE sales.%[1]s_plain (); CREATE TABLE sales.%[1]s_shared ();
			GRANT SELECT ON sales.%[1]s_shared TO auditor;
			CREATE FUNCTION sales.%[1]s() RETURNS int RETURN 1; REVOKE ALL ON FUNCTION sales.%[1]s FROM PUBLIC;
			CREATE TABLE sales.%[1]s_secret (); REVOKE ALL ON sales.%[1]s_secret FROM ` + everyone
		makers := []string{"app", "other"}
		check := func(want string) {
			b.t.Helper()
			for _, maker := range makers {
				for _, reader := range []string{"viewer", "seller"} {
					b.expect(reader, "shop", fmt.Sprintf("SELECT count(*) + 1 FROM sales.%s_plain", maker), want)
					b.expect(reader, "shop", fmt.Sprintf("SELECT count(*) + 1 FROM sales.%s_shared", maker), want)
					b.expect(reader, "shop", fmt.Sprintf("SELECT sales.%s()", maker), want)
					b.expect(reader, "shop", fmt.Sprintf("TABLE sales.%s_secret", maker), denied)
				}
			}
		}
		for _, maker := range makers {
			b.expect(maker, "shop", fmt.Sprintf(objects, maker), "")
		}
		b.converge(spec)
		check("1")

		for _, maker := range makers {
			revoke := "REVOKE ALL ON sales.%[1]s_plain, sales.%[1]s_shared FROM %[2]s; " +
				"REVOKE ALL ON FUNCTION sales.%[1]s FROM %[2]s"
			b.expect(maker, "shop", fmt.Sprintf(revoke, maker, everyone), "")
		}
		b.converge(spec)
		check(denied)
		b.same(b.findings(spec).Withheld[0], `routine sales.app() in database "shop"`)

		b.expect("app", "shop", "REVOKE CONNECT ON DATABASE shop FROM shop_sales_reader; "+
			"REVOKE USAGE ON SCHEMA sales FROM shop_reader", "")
		b.converge(spec)
		b.expect("seller", "shop", "SELECT", denied)
		b.expect("viewer", "shop", "TABLE sales.app_plain", "permission denied for schema")
	})
}

// The released version kept no coverage, and granted nothing that a role had through PUBLIC.
func TestARevokeStandsWhereThereIsNoCoverageYet(t *testing.T) {
	b := onNewest(t)
	spec := shopWithRoles()
	b.pg.Exec(t, "postgres", "CREATE DATABASE shop")
	b.converge(spec)
	b.pg.Exec(t, "shop", "CREATE TABLE revoked (); GRANT SELECT ON revoked TO auditor")
	b.converge(spec)
	b.pg.Exec(t, "shop",
		"COMMENT ON ROLE shop_reader IS NULL; REVOKE CONNECT ON DATABASE shop FROM shop_reader; "+
			"REVOKE USAGE ON SCHEMA public FROM shop_reader",
		"REVOKE ALL ON revoked FROM shop_reader, shop_writer, shop_owner; CREATE TABLE fresh ()")
	b.converge(spec)
	b.pg.Exec(t, "shop", "REVOKE ALL ON DATABASE shop FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC")
	b.converge(spec)
	b.expect("viewer", "shop", "TABLE revoked", "permission denied for table")
	b.expect("viewer", "shop", "SELECT count(*) FROM fresh", "0")
}

func TestAFirstCheckThatFailsIsFinishedLater(t *testing.T) {
	b := onNewest(t)
	b.converge(users.Spec{Databases: []users.Database{{Name: "shop"}}})
	b.pg.Exec(t, "shop", "CREATE TABLE old (); REVOKE ALL ON old FROM PUBLIC",
		`CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; END $$`,
		"CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('GRANT') EXECUTE FUNCTION refuse()")
	spec := users.Spec{Roles: []users.Role{user("app"), user("viewer", "shop_reader"), user("migrator", "shop_owner")}}
	spec.Databases = []users.Database{{Name: "shop", DefaultRoles: true}}
	b.converge(spec, "grants: not now")
	b.pg.Exec(t, "shop", "DROP EVENT TRIGGER refuse")
	b.converge(spec)
	b.expect("viewer", "shop", "SELECT count(*) FROM old", "0")

	t.Log("a change of owner is not taken for a REVOKE")
	spec.Databases[0].Owner = "app"
	b.converge(spec)
	b.expect("migrator", "shop", "CREATE SCHEMA later", "")
}
