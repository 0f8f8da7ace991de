package syncer

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/pkg/users"
)

func TestAUserThatIsTakenOutCannotLogIn(t *testing.T) {
	t.Parallel()
	eachAdministrator(t, func(b *bench) {
		b.byHand("postgres", "CREATE ROLE earlier LOGIN")
		app := user("app")
		app.TwinVerifier = verifierOf("twin")
		logins := func() string { return b.login("app", "hunter2") + "," + b.login(users.Twin("app"), "twin") }
		spec := users.Spec{Roles: []users.Role{app}, Databases: []users.Database{{Name: "shop", Owner: "app"}}}
		b.converge(spec)
		b.expect("app", "shop", "CREATE TABLE orders AS SELECT 1", "")

		b.converge(users.Spec{})
		b.same(logins(), ",")
		b.same(b.findings(users.Spec{}).LockedOut, "[app]")
		b.expect("earlier", "postgres", "SELECT 1", "1")

		b.converge(spec)
		b.same(logins(), "app,app")
		b.expect("app", "shop", "TABLE orders", "1")

		b.t.Log("a user whose drop is blocked is locked out when its entry goes")
		b.converge(users.Spec{Roles: []users.Role{{Name: "app", Absent: true}}}, "owner of database shop")
		b.converge(users.Spec{})
		b.same(logins(), ",")

		b.t.Log("a login that is given back by hand stays")
		b.byHand("postgres", "ALTER ROLE app LOGIN")
		b.converge(users.Spec{})
		b.same(logins(), "app,")
	})
}

func TestOnlyARemovalThatWasSeenLocksOut(t *testing.T) {
	b := onNewest(t)
	memory := &flakyMemory{}
	b.Memory, b.MayLoseCommits = memory, true
	spec := users.Spec{Roles: []users.Role{user("app")}}
	const undo = "ALTER ROLE app LOGIN; COMMENT ON ROLE app IS NULL"
	for _, story := range []struct {
		name   string
		happen func()
	}{
		{"it was removed before the upgrade", func() { memory.ledger = nil }},
		{"it was restored into a new cluster", func() { b.Data.Cluster = "new" }},
		{"a restore in place brought its login back", func() {
			b.converge(users.Spec{})
			b.pg.Exec(t, "postgres", undo)
			b.Data.Restores++
		}},
		{"another role has taken its name", func() {
			b.converge(users.Spec{})
			b.pg.Exec(t, "postgres", "DROP ROLE app", "CREATE ROLE app LOGIN")
		}},
	} {
		t.Log(story.name)
		b.converge(spec)
		story.happen()
		b.same(b.findings(users.Spec{}).Undeclared, "[app]")
		b.expect("app", "postgres", "SELECT 1", "1")
	}

	t.Log("a lock-out that a failover lost is done again, and open sessions are named")
	b.converge(spec)
	session, err := pgx.Connect(t.Context(), b.pg.Conninfo("app", "postgres"))
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close(t.Context())
	b.converge(users.Spec{})
	b.pg.Exec(t, "postgres", undo)
	b.same(b.findings(users.Spec{}).StillConnected, "[app]")
	b.expect("app", "postgres", "SELECT", "not permitted to log in")
}

func TestAStaleSpecChangesNothing(t *testing.T) {
	b := onNewest(t)
	first := users.Edition{Resource: "a", Created: time.Now(), Generation: 7}
	stale := users.Spec{Roles: []users.Role{user("gone")}, Databases: dropOld.Databases}
	b.Edition = first
	b.converge(stale)
	for _, newer := range []users.Edition{
		{Resource: "a", Created: first.Created, Generation: 8},
		{Resource: "b", Created: first.Created.Add(time.Second), Generation: 1},
	} {
		b.Edition = newer
		b.converge(users.Spec{Roles: []users.Role{user("app")}, Databases: []users.Database{{Name: "old"}}})
		b.Edition = first
		if _, err := b.Sync(t.Context(), stale); !errors.Is(err, ErrStale) {
			t.Errorf("got %v, want it refused", err)
		}
		b.expect("app", "postgres", countOld, "1")
		b.expect("gone", "postgres", "SELECT", "not permitted to log in")
	}
}
