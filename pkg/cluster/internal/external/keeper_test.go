package external

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startServer has an administrator for each method of authentication, named after it.
func startServer(t *testing.T) (server *pgtest.Server, ca string) {
	authority, err := pki.NewCA("provider", time.Now(), time.Hour)
	must(t, err)
	leaf, err := pki.Issue(authority, pki.Subject{Hosts: []string{"127.0.0.1"}}, time.Now(), time.Hour)
	must(t, err)
	dir := pgtest.TempDir(t)
	pem, rules := filepath.Join(dir, "server.pem"), filepath.Join(dir, "rules")
	must(t, os.WriteFile(pem, []byte(leaf.Cert+leaf.Key), 0o600))
	const lines = "local all all trust\nhost all password,clear all password\nhost all all all md5\n"
	must(t, os.WriteFile(rules, []byte(lines), 0o600))
	server = pgtest.Start(t, pgtest.Newest(t), "ssl=on", "ssl_cert_file="+pem, "ssl_key_file="+pem, "hba_file="+rules,
		"log_connections=on")
	const powers = " LOGIN CREATEROLE CREATEDB PASSWORD 'secret'"
	server.Exec(t, "postgres", "CREATE ROLE scram"+powers, "CREATE ROLE password"+powers,
		"SET password_encryption = md5", "CREATE ROLE md5"+powers)
	return server, authority.Cert
}

func accessTo(server *pgtest.Server, administrator, mode, ca string) desired.Server {
	return desired.Server{
		Host: "127.0.0.1", Port: server.Port, Database: "postgres", SSLMode: mode, CA: ca,
		Login: desired.Login{Name: administrator, Password: "secret"},
	}
}

func firstOutcome(t *testing.T, job Job) (outcome Outcome) {
	keepers := Keepers{Context: t.Context(), Changed: func(types.NamespacedName) {}}
	keepers.Keep(types.NamespacedName{}, job, nil)
	defer keepers.Forget(types.NamespacedName{})
	wait.For(t, "a pass", func() error {
		outcome = keepers.Outcome(types.NamespacedName{})
		if outcome.Trouble+outcome.Revision == "" {
			return errors.New("none has ended")
		}
		return nil
	})
	return outcome
}

func TestNoPasswordGoesInClearToAServerThatWasNotVerified(t *testing.T) {
	pg, ca := startServer(t)
	// The server logs this once it has been given the right password.
	received := func(role string) bool { return strings.Contains(pg.Log(t), `authenticated: identity="`+role+`"`) }
	warns := func(outcome Outcome) bool { return strings.Contains(fmt.Sprint(outcome.Notices), "not verified") }

	for administrator, words := range map[string]string{"password": "in clear", "md5": "as an MD5 hash"} {
		for mode, given := range map[string]string{"require": "", "disable": ca} {
			trouble := firstOutcome(t, Job{Access: accessTo(pg, administrator, mode, given)}).Trouble
			explained := strings.Contains(trouble, words) && strings.Contains(trouble, "spec.external.ca")
			if !explained || received(administrator) {
				t.Errorf("%s with sslMode %s: received is %t, and the trouble %q", administrator, mode,
					received(administrator), trouble)
			}
		}
		outcome := firstOutcome(t, Job{Access: accessTo(pg, administrator, "verify-full", ca)})
		if outcome.Trouble != "" || !received(administrator) || warns(outcome) {
			t.Errorf("%s with a CA: %+v", administrator, outcome)
		}
	}

	t.Log("SCRAM needs no CA, and users' passwords are held back too")
	verifier, err := pgtext.Verifier("theirs", []byte("salt"))
	must(t, err)
	job := Job{
		Access: accessTo(pg, "scram", "require", ""),
		Logins: map[string]string{"clear": "theirs", "app": "theirs"},
	}
	for name := range job.Logins {
		job.Users.Roles = append(job.Users.Roles,
			users.Role{Name: name, Attributes: users.Attributes{Login: true}, Verifier: verifier})
	}
	outcome := firstOutcome(t, job)
	if outcome.Trouble != "" || !received("app") || received("clear") || !warns(outcome) {
		t.Errorf("the outcome is %+v, and the log\n%s", outcome, pg.Log(t))
	}

	t.Log("a password that was changed by hand to an MD5 hash is still put back")
	s := server{Server: syncer.Server{Passwords: map[string]string{}}}
	_, err = s.pass(t.Context(), job)
	must(t, err)
	pg.Exec(t, "postgres", "SET password_encryption = md5", "ALTER ROLE app PASSWORD 'by hand'")
	_, err = s.pass(t.Context(), job)
	must(t, err)
	if code := s.refusal(t.Context(), "app", "theirs"); code != "" {
		t.Errorf("the login is refused with %s", code)
	}
}
