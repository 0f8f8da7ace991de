package syncer

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

const countOld = "SELECT count(*) FROM pg_database WHERE datname = 'old'"

var dropOld = users.Spec{Databases: []users.Database{{Name: "old", Absent: true}}}

func (b *bench) endSessions(database string) {
	const sql = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '%s'"
	b.pg.Exec(b.t, "postgres", fmt.Sprintf(sql, database))
}

func TestAbsentActsOnce(t *testing.T) {
	t.Parallel()
	eachAdministrator(t, func(b *bench) {
		shop := users.Database{Name: "shop", Schemas: []users.Schema{{Name: "public", Absent: true}, {Name: "s"}}}
		shop.Extensions = []users.Extension{{Name: "citext", Schema: "s"}, {Name: "hstore", Schema: "s", Absent: true}}
		spec := users.Spec{
			Roles:     []users.Role{user("bob")},
			Databases: []users.Database{shop, {Name: "old", DefaultRoles: true}},
		}
		b.converge(spec)
		b.expect("postgres", "shop", "SELECT to_regnamespace('public') IS NULL", "t")

		spec.Roles[0].Absent = true
		spec.Databases[1].Absent = true
		shop.Extensions[0].Absent = true
		spec.Databases = append(spec.Databases, users.Database{Name: "never", Absent: true})
		b.converge(spec)
		const count = `SELECT (SELECT count(*) FROM pg_database WHERE datname IN ('old', 'never')),
			(SELECT count(*) FROM pg_roles WHERE rolname ~ '^(bob|old_)'),
			(SELECT count(*) FROM pg_extension WHERE extname <> 'plpgsql')`
		b.expect("postgres", "shop", count, "0 0 0")

		b.byHand("shop", "CREATE DATABASE old", "CREATE DATABASE never", "CREATE ROLE bob", "CREATE ROLE old_reader",
			"CREATE SCHEMA public", "CREATE EXTENSION citext SCHEMA s", "CREATE EXTENSION hstore SCHEMA s")
		b.converge(spec)
		b.same(b.findings(spec).Spared, `[role "bob" schema "public" in database "shop" `+
			`extension "citext" in database "shop" `+
			`extension "hstore" in database "shop" database "old" role "old_reader" database "never"]`)
		b.expect("postgres", "shop", count, "2 2 2")

		b.t.Log("an entry that is taken out and put back asks anew")
		b.converge(users.Spec{Roles: spec.Roles, Databases: spec.Databases[:2]})
		b.converge(spec)
		b.expect("postgres", "shop", count, "1 2 2")
	})
}

func TestADropIsNeverRepeatedOnOtherData(t *testing.T) {
	b := onNewest(t)
	memory := &flakyMemory{}
	b.pg.Exec(t, "postgres", "CREATE ROLE howdah_witness")
	b.Memory, b.Witness = memory, "howdah_witness"
	block := func() {
		b.converge(users.Spec{})
		b.pg.Conn(t, "old")
		b.converge(dropOld, "while it has sessions")
		b.endSessions("old")
	}
	for _, story := range []struct {
		name   string
		happen func()
	}{
		{"there is no ledger, as after an upgrade", func() { memory.ledger = nil }},
		{"the ledger is damaged", func() { memory.ledger = []byte(`{"format":1,"absent":7}`) }},
		{"the data was restored into a new cluster", func() { b.Data.Cluster = "new" }},
		{"the data was restored in place before the entry was seen", func() { b.Data.Restores++ }},
		{"the entry came with a new resource", func() {
			b.Edition = users.Edition{Resource: "new", Created: time.Now()}
		}},
		{"the ledger was put back to before the drop", func() {
			earlier := slices.Clone(memory.ledger)
			b.converge(dropOld)
			b.pg.Exec(t, "postgres", "CREATE DATABASE old")
			memory.ledger = earlier
		}},
		{"the leader died between the drop and the ledger's next save", func() {
			memory.limited, memory.saves = true, 1
			if _, err := b.Sync(t.Context(), dropOld); !errors.Is(err, errOutage) {
				t.Errorf("got %v, want the outage", err)
			}
			memory.limited = false
			b.pg.Exec(t, "postgres", "CREATE DATABASE old")
		}},
		{"a blocked database was replaced", func() {
			block()
			b.pg.Exec(t, "postgres", "DROP DATABASE old", "CREATE DATABASE old")
		}},
		{"a blocked drop was followed by a restore in place", func() {
			block()
			b.Data.Restores++
		}},
	} {
		t.Log(story.name)
		b.converge(users.Spec{Databases: []users.Database{{Name: "old"}}})
		story.happen()
		b.same(b.findings(dropOld).Spared, `[database "old"]`)
		b.expect("postgres", "postgres", countOld, "1")
	}

	t.Log("a blocked drop is tried again, even by a new resource")
	block()
	b.Edition = users.Edition{Resource: "newer", Created: time.Now()}
	b.converge(dropOld)
	b.expect("postgres", "postgres", countOld, "0")
}

func TestNothingIsDroppedWithoutTheLedger(t *testing.T) {
	b := onNewest(t)
	memory := &flakyMemory{}
	b.Memory = memory
	b.converge(users.Spec{Databases: []users.Database{{Name: "old"}}})
	spec := users.Spec{Roles: []users.Role{user("app")}, Databases: dropOld.Databases}

	memory.limited, memory.saves = true, 0
	if _, err := b.Sync(t.Context(), spec); !errors.Is(err, errOutage) {
		t.Errorf("got %v, want the outage", err)
	}
	b.expect("app", "postgres", countOld, "1")

	kept := memory.ledger
	memory.limited, memory.ledger = false, []byte(`{"format":2,"absent":7}`)
	if _, err := b.Sync(t.Context(), spec); !errors.Is(err, ErrLedger) {
		t.Errorf("got %v for a later format", err)
	}
	b.expect("app", "postgres", countOld, "1")

	memory.ledger = kept
	b.converge(spec)
	b.expect("app", "postgres", countOld, "0")
}

func TestADropWaitsForHowdahsOwnSession(t *testing.T) {
	b := onNewest(t)
	b.converge(users.Spec{Databases: []users.Database{{Name: "old"}}})
	conninfo := b.pg.Conninfo(pgtest.Superuser, "old") + " application_name='" + pgtext.SurveyApplication + "'"
	session, err := pgx.Connect(t.Context(), conninfo)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer session.Close(t.Context())
		_, _ = session.Exec(t.Context(), `DO $$ BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_locks
				WHERE classid = 'pg_database'::regclass AND mode = 'AccessExclusiveLock') LOOP
				PERFORM pg_sleep(0.01);
			END LOOP; END $$`)
	}()
	b.converge(dropOld)
	<-ended
	b.expect("postgres", "postgres", countOld, "0")
}

func TestADropLeavesADatabaseThatTookTheNameDuringThePass(t *testing.T) {
	b := onNewest(t)
	b.pg.Exec(t, "postgres", "CREATE DATABASE old")
	drop := planDatabaseDrop("old", actualDatabase{oid: 1})
	if err := drop.execute(t.Context(), b.pg.Conn(t, "postgres")); err != nil {
		t.Fatal(err)
	}
	b.expect("postgres", "postgres", countOld, "1")
}
