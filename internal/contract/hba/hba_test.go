package hba

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func declaring(user string) users.Spec {
	return users.Spec{
		Roles: []users.Role{
			{Name: user, Attributes: users.Attributes{Login: true}, MemberOf: []string{"team"}},
			{Name: "team", MemberOf: []string{"staff"}},
			{Name: "staff"},
			{Name: "postgres", Attributes: users.Attributes{Login: true, Superuser: true}},
			{Name: "gone", Absent: true, Attributes: users.Attributes{Login: true}},
		},
	}
}

func check(rule string, spec users.Spec, major int) error {
	return Check(desired.State{HBA: []string{rule}, Users: spec, Version: major, Superuser: "postgres"})
}

// verdict is what a server makes of a login.
type verdict string

const (
	admitted  verdict = "admitted"
	rejected  verdict = "rejected"
	unmatched verdict = "unmatched"
)

func try(t *testing.T, server *pgtest.Server, user, database string) verdict {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), pgtext.Conninfo(map[string]string{
		"host": "127.0.0.1", "port": strconv.Itoa(server.Port), "user": user, "dbname": database, "sslmode": "disable",
	}))
	refusal, _ := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		conn.Close(t.Context())
		return admitted
	case refusal != nil && strings.HasPrefix(refusal.Message, "pg_hba.conf rejects"):
		return rejected
	case refusal == nil || !strings.HasPrefix(refusal.Message, "no pg_hba.conf entry"):
		t.Fatal(err)
	}
	return unmatched
}

// load returns once the server has the rules. It shows that by admitting, over the
// socket, a user that no earlier list admitted.
func load(t *testing.T, server *pgtest.Server, rules []string, serial int) {
	t.Helper()
	marker := fmt.Sprint("marker", serial)
	text := "local all postgres," + marker + " trust\n" + strings.Join(rules, "\n") + "\n"
	if err := os.WriteFile(filepath.Join(server.DataDir, "pg_hba.conf"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	server.Exec(t, "postgres", "SELECT pg_reload_conf()")
	server.Exec(t, "postgres", "CREATE ROLE "+marker+" LOGIN")
	wait.For(t, "the rules", func() error {
		conn, err := pgx.Connect(t.Context(), server.Conninfo(marker, "postgres"))
		if err != nil {
			return err
		}
		return conn.Close(t.Context())
	})
}

func TestUsersAreMatchedAsPostgreSQLDoes(t *testing.T) {
	names := []string{"app", `a "b", c`, "all", "+team"}
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server, major := pgtest.Start(t, binDir), pgtest.Major(t, binDir)
		server.Exec(t, "postgres", "CREATE ROLE staff", "CREATE ROLE team IN ROLE staff", "CREATE ROLE strangers")
		for _, name := range names {
			role := pgtext.Identifier(name)
			server.Exec(t, "postgres", "CREATE ROLE "+role+" LOGIN IN ROLE team", "CREATE DATABASE "+role,
				"CREATE ROLE "+pgtext.Identifier(users.Twin(name))+" LOGIN IN ROLE "+role)
		}
		for serial, rule := range []string{
			"host all all all trust",
			"host all app all trust",
			"host all App all trust",
			"host app app all reject",
			`host all "all" all trust`,
			`host all "+team" all trust`,
			"host all +staff all trust",
			"host all +app all trust",
			"host all +strangers all trust",
			"host\tall  x,app,y\tall trust # all",
			`host all x, "a ""b"", c" all trust`,
			`host all a"pp" all trust`,
			`host all "" all trust`,
			"host all /^app$ all trust",
			`host all "/^a.*[lc]$" all reject`,
			"host sameuser all all trust",
			"host sameuser +team 127.0.0.1 255.0.0.0 trust",
			"host samerole app all trust",
			"host replication all all trust",
			"host all all all reject",
			"host all all 0.0.0.0/0 reject",
		} {
			var all users.Spec
			for _, name := range names {
				all.Roles = append(all.Roles, declaring(name).Roles...)
			}
			load(t, server, WithTwins([]string{rule}, all, major), serial)
			for _, name := range names {
				own, twin := try(t, server, name, name), try(t, server, users.Twin(name), name)
				refusal := check(rule, declaring(name), major)
				if own != twin || (refusal != nil) != (own == unmatched) {
					t.Errorf("with %s, %s is %s and its twin %s, and the check gives %v",
						rule, name, own, twin, refusal)
				}
			}
		}
	})
}

func TestAListMustSaySomethingOfEachUser(t *testing.T) {
	for rule, accepted := range map[string]bool{
		// These relied on a rule that admits the rest.
		"host all all 10.0.0.0/8 reject":           false,
		"host all all 10.0.0.0 255.0.0.0 reject":   false,
		"hostnossl all all all reject":             false,
		"host shop all all reject":                 false,
		"host all app 10.0.0.0/8 reject":           true,
		"hostssl shop all 10.0.0.0/8 md5 # reject": true,
		// The file cannot be read from here.
		"host all @/etc/names all md5": false,
		// It owns the database.
		"host all +shop_reader all md5": true,
	} {
		spec := declaring("app")
		spec.Databases = []users.Database{{Name: "shop", Owner: "app", DefaultRoles: true}}
		err := check(rule, spec, 18)
		offersRule := err != nil && strings.Contains(err.Error(), "`hostssl all \"app\" all scram-sha-256`")
		if accepted && err != nil || !accepted && !offersRule {
			t.Errorf("%s gives %v", rule, err)
		}
	}
}
