package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestLedger(t *testing.T) {
	runBenches(t, map[string]func(*bench){
		"an external server's outlasts the operator and the resource": anExternalServersLedgerLasts,
		"agents are told the edition":                                 agentsAreToldTheEdition,
	})
}

func anExternalServersLedgerLasts(b *bench) {
	t := b.t
	server := pgtest.Start(t, pgtest.Newest(t))
	server.Exec(t, "postgres", "CREATE ROLE admin LOGIN CREATEROLE CREATEDB PASSWORD 'secret'")
	conn := server.Conn(t, "postgres")
	expect := func(sql string) {
		t.Helper()
		var holds bool
		if err := conn.QueryRow(t.Context(), "SELECT "+sql).Scan(&holds); err != nil || !holds {
			t.Fatalf("not so: %s: %v", sql, err)
		}
	}
	awaitReady := func(notice string) {
		t.Helper()
		b.await("shop", "it to be ready, and to say "+notice, func(s *v1.PostgresqlStatus) bool {
			isIt := func(n v1.Notice) bool { return strings.Contains(n.Message, notice) }
			says := slices.ContainsFunc(s.Notices, isIt)
			return says && meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReady)
		})
	}
	const oldExists = "EXISTS (SELECT FROM pg_database WHERE datname = 'old')"
	// A Service cannot lead to a loopback address, but it can to a name.
	external := fmt.Sprintf(`unsafe: {plainConnections: true}, external: {host: localhost, port: %d, sslMode: disable,
		username: {secretKeyRef: {name: admin}}, password: {secretKeyRef: {name: admin}}}, `, server.Port)
	external = strings.Join(strings.Fields(external), " ")
	const dropOld = "databases: [{name: old, ensure: absent}]"

	b.create("{apiVersion: v1, kind: Secret, metadata: {name: admin}, stringData: {username: admin, password: secret}}")
	b.create(resourceOf("shop", external+"users: [{name: ann}, {name: bob}], databases: [{name: old}]"))
	b.start()
	awaitReady("not verified")

	b.stop()
	b.must(b.setSpec(external + "users: [{name: bob}], " + dropOld))
	b.start()
	awaitReady(`can no longer log in: "ann"`)
	expect("NOT rolcanlogin AND NOT " + oldExists + " FROM pg_roles WHERE rolname = 'ann'")

	server.Exec(t, "postgres", "CREATE DATABASE old OWNER admin")
	b.stop()
	b.start()
	awaitReady(`left: database "old"`)

	b.must(b.Client.Delete(t.Context(), b.object(resourceOf("shop", ""))))
	b.create(resourceOf("shop", external+dropOld))
	awaitReady(`can no longer log in: "ann", "bob"`)
	expect(oldExists)
}

// Without an edition the agents keep no ledger, and so drop nothing and lock nobody out.
func agentsAreToldTheEdition(b *bench) {
	t := b.t
	b.create(resourceOf("shop", "users: [{name: ann}]"))
	b.start()
	var states [2]desired.State
	for i := range states {
		b.must(b.setSpec(fmt.Sprintf("users: [{name: ann}], pod: {labels: {step: s%d}}", i)))
		b.awaitSeen()
		var secret corev1.Secret
		b.must(b.get("shop-desired", &secret))
		b.must(json.Unmarshal(secret.Data[layout.StateKey], &states[i]))
	}
	first, second := states[0].Edition, states[1].Edition
	if first.Resource == "" || second.Generation != first.Generation+1 {
		t.Errorf("the editions are %+v and %+v", first, second)
	}
	if states[0].Revision() != states[1].Revision() {
		t.Error("a new edition counts as a change of the settings")
	}
}
