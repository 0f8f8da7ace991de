//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestArbiterKeepsCommits(t *testing.T) {
	s := newNamespace(t)
	s.apply(strings.Replace(example(t, "  durability: {mode: strict}\n  arbiter: {storage: {size: 1Gi}}\n"),
		"instances: 3", "instances: 2", 1))
	before, load := s.awaitRunning(), s.load()
	standby := map[string]string{"shop-0": "shop-1", "shop-1": "shop-0"}[before.Leader]
	nodes := slices.Compact(slices.Sorted(strings.FieldsSeq(s.get("postgresql/shop", "{.status.members[*].node}"))))
	if len(nodes) != 3 {
		t.Fatalf("the members and the arbiter are on %v", nodes)
	}
	s.awaitField("pdb/shop-arbiter", "{.spec.maxUnavailable}", "1")
	// Either node may be the operator's, which a failover does not need.
	lostNode := s.nodeOf(before.Leader)
	bringBack := killNode(t, s.nodeOf(standby))
	s.awaitSQL(s.secret("postgres", "uri"), "current_setting('synchronous_standby_names') NOT LIKE '%"+standby+"%'",
		"true")
	for range 20 {
		load.AwaitCommits()
	}

	restore := killNode(t, lostNode)
	bringBack()
	load.Verify()
	s.awaitField("endpointslice/shop", "{.endpoints[0].targetRef.name}", standby)

	restore()
	s.awaitLeader(standby)
	s.patch(`{"arbiter": {"pod": {"labels": {"rolled": "once"}}}}`)
	s.awaitField("pod/shop-arbiter-0", "{.metadata.labels.rolled}", "once")
	s.awaitRunning()
	s.awaitField("service/shop-arbiter", "{.spec.ports[*].port}", "5432 8008")
	s.patch(`{"arbiter": null}`)
	s.awaitField("services", "{.items[*].metadata.name}", "shop shop-pods shop-repl")
	s.await("the arbiter to go", func(status v1.PostgresqlStatus) bool {
		return len(status.Members) == 2 && status.Phase == v1.PhaseRunning
	})
	load.Verify()
}
