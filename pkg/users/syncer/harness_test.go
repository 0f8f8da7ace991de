package syncer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// bench is a real server, and an administrator's access to it.
type bench struct {
	t  *testing.T
	pg *pgtest.Server
	Server
}

func newBench(t *testing.T, binDir string, superuser bool) *bench {
	b, admin := &bench{t: t, pg: pgtest.Start(t, binDir, "log_statement=all")}, pgtest.Superuser
	if !superuser {
		admin, b.Passwords = "admin", map[string]string{}
		b.pg.Exec(t, "postgres", "CREATE ROLE admin LOGIN CREATEROLE CREATEDB")
	}
	b.Config, _ = pgx.ParseConfig(b.pg.Conninfo(admin, "postgres"))
	return b
}

// eachAdministrator runs a test on each version, as a superuser and as managed services allow.
func eachAdministrator(t *testing.T, test func(*bench)) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		for name, superuser := range map[string]bool{"superuser": true, "createrole": false} {
			t.Run(name, func(t *testing.T) { test(newBench(t, binDir, superuser)) })
		}
	})
}

// converge syncs twice. Each failure must hold the corresponding words, and if
// there is none the second pass must change nothing.
func (b *bench) converge(spec users.Spec, failing ...string) {
	b.t.Helper()
	for pass := range 2 {
		result, err := b.Sync(b.t.Context(), spec)
		if err != nil || len(result.Failures) != len(failing) {
			b.t.Fatalf("got %v, %v; want failures with %q", result.Failures, err, failing)
		}
		for i, f := range result.Failures {
			if !strings.Contains(f.Name+": "+f.Message, failing[i]) {
				b.t.Errorf("got %v, want %q", f, failing[i])
			}
		}
		if log := b.pg.Log(b.t); pass == 1 && len(failing) == 0 && result.Steps > 0 {
			b.t.Fatalf("the second pass took %d steps:\n%s", result.Steps, log[max(0, len(log)-6000):])
		}
	}
}

func (b *bench) try(conninfo, sql string) (answer string, err error) {
	conn, err := pgx.Connect(b.t.Context(), conninfo+" client_encoding=UTF8")
	if err != nil {
		return "", err
	}
	defer conn.Close(b.t.Context())
	results, err := conn.PgConn().Exec(b.t.Context(), sql).ReadAll()
	if err == nil && len(results[len(results)-1].Rows) > 0 {
		answer = fmt.Sprintf("%s", results[len(results)-1].Rows[0])
	}
	return strings.Trim(answer, "[]"), err
}

// expect runs SQL as a role, and wants the last row's columns, or words of an error.
func (b *bench) expect(role, database, sql, want string) {
	b.t.Helper()
	got, err := b.try(b.pg.Conninfo(role, database), sql)
	answered := err == nil && got == want
	refused := err != nil && want != "" && strings.Contains(err.Error(), want)
	if !answered && !refused {
		b.t.Errorf("%s: %s: got %q, %v; want %q", role, sql, got, err, want)
	}
}

// login gives the current user of a session over TCP, or nothing if it is refused.
func (b *bench) login(role, password string) string {
	conninfo := pgtext.Conninfo(map[string]string{
		"host":     "127.0.0.1",
		"port":     fmt.Sprint(b.pg.Port),
		"user":     role,
		"password": password,
		"dbname":   "postgres",
	})
	user, _ := b.try(conninfo, "SELECT current_user")
	return user
}

func verifierOf(password string) string {
	verifier, _ := pgtext.Verifier(password, []byte("salt"))
	return verifier
}

func user(name string, memberOf ...string) users.Role {
	return users.Role{
		Name:       name,
		Attributes: users.Attributes{Login: true},
		MemberOf:   memberOf,
		Verifier:   verifierOf("hunter2"),
	}
}
