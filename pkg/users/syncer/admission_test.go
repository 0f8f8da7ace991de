package syncer

import (
	"slices"
	"testing"

	"github.com/howdah-pg/howdah/pkg/users"
)

// enter wants just the given roles, of those that a spec declares, to get into a database.
func (b *bench) enter(spec users.Spec, database string, want ...string) {
	b.t.Helper()
	for _, role := range spec.Roles {
		answer := "permission denied for database"
		if slices.Contains(want, role.Name) {
			answer = "in"
		}
		if role.Login && !role.Absent {
			b.expect(role.Name, database, "SELECT 'in'", answer)
		}
		if role.TwinVerifier != "" {
			b.expect(users.Twin(role.Name), database, "SELECT 'in'", answer)
		}
	}
}

func TestANewDatabaseAdmitsOnlyThoseNamedForIt(t *testing.T) {
	t.Parallel()
	eachAdministrator(t, func(b *bench) {
		aloof, owner := user("aloof", "team"), user("owner")
		aloof.NoInherit = true
		aloof.TwinVerifier = verifierOf("a")
		owner.TwinVerifier = verifierOf("a")
		spec := users.Spec{Roles: []users.Role{
			owner,
			aloof,
			{Name: "team", MemberOf: []string{"shop_writer"}},
			user("deputy", "owner"),
			user("viewer", "shop_reader"),
			user("seller", "shop_sales_reader"),
			user("tenant"),
			user("listed"),
			user("guest"),
			user("stranger"),
		}, Databases: []users.Database{{
			Name: "shop", Owner: "owner", DefaultRoles: true, Users: []string{"listed"}, Guests: []string{"guest"},
			Schemas: []users.Schema{{Name: "sales", DefaultRoles: true}, {Name: "own", Owner: "tenant"}},
		}, {Name: "bare", Owner: "owner"}}}
		b.converge(spec)
		b.enter(spec, "shop", "owner", "aloof", "deputy", "viewer", "seller", "tenant", "listed", "guest")
		b.enter(spec, "bare", "owner", "deputy")
		b.same(b.findings(spec).Open, "[]")

		b.t.Log("an owner that is locked out by hand is let in again")
		b.expect("owner", "bare", "REVOKE CONNECT ON DATABASE bare FROM owner", "")
		b.converge(spec)
		b.enter(spec, "bare", "owner", "deputy")

		b.t.Log("what the spec takes back goes, and what was granted by hand stays")
		b.expect("owner", "shop", "GRANT CONNECT ON DATABASE shop TO stranger; COMMENT ON DATABASE bare IS 'mine'", "")
		spec.Databases[0].Users = nil
		spec.Databases[0].Guests = nil
		spec.Databases[1].Guests = []string{"guest"}
		spec.Databases[0].Schemas[0].Absent, spec.Roles[5].MemberOf = true, nil
		b.converge(spec)
		b.enter(spec, "shop", "owner", "aloof", "deputy", "viewer", "tenant", "stranger")
		b.enter(spec, "bare", "owner", "deputy", "guest")

		b.t.Log("a change of owner locks nobody out who is still named, and an admission blocks no drop")
		spec.Databases[1].Owner = "listed"
		spec.Databases[1].Users = []string{"owner"}
		spec.Roles[8].Absent = true
		b.converge(spec)
		b.enter(spec, "bare", "owner", "deputy", "listed")

		spec.Databases[1].Users = []string{"public"}
		b.converge(spec, `bare: users: role "public" does not exist`)
		b.enter(spec, "bare", "listed")
	})
}

func TestADatabaseThatExistsIsNotChanged(t *testing.T) {
	b := onNewest(t)
	b.pg.Exec(t, "postgres", "CREATE DATABASE open", "CREATE DATABASE undeclared",
		"CREATE DATABASE shut ALLOW_CONNECTIONS false", "CREATE DATABASE closed",
		"REVOKE CONNECT ON DATABASE closed FROM PUBLIC")
	spec := users.Spec{
		Roles: []users.Role{user("tenant"), user("listed"), user("stranger")},
		Databases: []users.Database{
			{Name: "open"},
			{Name: "shut"},
			{
				Name:    "closed",
				Users:   []string{"listed"},
				Guests:  []string{"stranger"},
				Schemas: []users.Schema{{Name: "s", Owner: "tenant"}},
			},
		},
	}
	b.converge(spec)
	b.same(b.findings(spec).Open, "[open undeclared]")
	b.enter(spec, "closed", "listed")
	b.expect("stranger", "open", "SELECT datallowconn, datacl IS NULL FROM pg_database WHERE datname = 'shut'", "f t")
}

func TestADatabaseIsClosedEvenIfItsMakingWasCutShort(t *testing.T) {
	b := onNewest(t)
	spec := users.Spec{Roles: []users.Role{user("app"), user("stranger")}}
	b.converge(spec)
	shop := users.Database{Name: "shop", Owner: "app"}
	b.pg.Exec(t, "postgres", planDatabase(shop, roleIndex{}, catalog{})[0].sql)
	b.expect("stranger", "shop", "SELECT", "not currently accepting connections")

	spec.Databases = []users.Database{shop}
	b.converge(spec)
	b.enter(spec, "shop", "app")
	b.expect("app", "shop", "SELECT datconnlimit FROM pg_database WHERE datname = 'shop'", "-1")
}
