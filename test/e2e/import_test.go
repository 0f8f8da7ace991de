//go:build e2e

package e2e

import (
	"strings"
	"testing"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// The login is no superuser, as on a managed service.
func TestOnlineImport(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.apply(strings.NewReplacer(
		"{name: shop}\nspec", "{name: old}\nspec",
		"instances: 3", "instances: 1",
		"jit: off", "wal_level: logical",
		"- {name: app}", "- {name: app}\n    - {name: mover, replication: true, memberOf: [app]}",
	).Replace(example(t, "")))
	s.kubectl("wait", "postgresql/old", "--for=condition=Ready", "--timeout=2m")
	uriOf := func(user string) string {
		return s.kubectl("get", "secret/old."+user, "-o", "go-template={{.data.uri | base64decode}}")
	}
	old, admin := uriOf("app"), strings.Replace(uriOf("postgres"), "/postgres?", "/shop?", 1)
	awaitError(t, old, pgtest.TrapsOfOwner, "")
	load := lab.StartLoad(t, old)
	const remains = `(SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical')
		+ (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_class WHERE relreplident = 'f')`

	manifest := strings.NewReplacer("version: 15", "version: 18", "instances: 3", "instances: 2").Replace(example(t,
		`  deletionPolicy: Delete
  source:
    import: {databases: [shop], online: true}
    server:
      host: old
      database: shop
      username: {secretKeyRef: {name: old.mover}}
      password: {secretKeyRef: {name: old.mover}}
`))
	s.apply(manifest)
	s.awaitCondition(v1.ConditionReady, "WaitingForCutOver")
	awaitError(t, s.secret("app", "uri"), "SELECT 1", "pg_hba.conf rejects")
	awaitError(t, old, "CREATE INDEX ON keyless (n)", "")
	s.awaitMessage(v1.ConditionStalled, "definitions in database shop")
	s.awaitSQL(old, remains, "0")
	s.kubectl("delete", "postgresql/shop", "--cascade=foreground")

	s.apply(manifest)
	s.awaitCondition(v1.ConditionReady, "WaitingForCutOver")
	s.kubectl("delete", "postgresql/shop", "--cascade=foreground")
	s.awaitSQL(old, remains, "0")

	s.apply(manifest)
	s.awaitCondition(v1.ConditionReady, "WaitingForCutOver")
	s.kubectl("delete", "pod", s.resource().Status.Leader)
	awaitError(t, old, pgtest.SpringTraps(1), "")
	s.awaitSQL(s.secret("app", "read-only-uri"), "SELECT n FROM emptied", "1")

	s.patch(`{"source": {"import": {"cutOver": true}}}`)
	s.awaitRunning()
	awaitError(t, old, "SELECT 1", "too many connections")
	load.Stop()
	s.awaitSQL(admin, remains, "0")
	s.awaitSQL(s.secret("app", "uri"), remains, "0")
	s.awaitSQL(admin, "("+pgtest.TrapsState+")", s.trapsState())
	rows := "(SELECT count(*) || ' ' || sum(id) FROM " + load.Table() + ")"
	s.awaitSQL(admin, rows, s.read(rows))
	s.write(`INSERT INTO "Counted" DEFAULT VALUES`)
}
