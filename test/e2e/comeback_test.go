//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// awaitEventSaying waits for an event of a reason whose message has a text.
func (s shop) awaitEventSaying(reason, text string) {
	s.t.Helper()
	wait.For(s.t, "the event "+reason, func() error {
		messages := s.kubectl("get", "events", "--field-selector=reason="+reason, "-ojsonpath={.items[*].message}")
		if !strings.Contains(messages, text) {
			return errors.New(messages)
		}
		s.t.Log(messages)
		return nil
	})
}

// awaitArchived returns once the storage has every commit so far.
func (s shop) awaitArchived() {
	s.t.Helper()
	end := s.read("pg_current_wal_lsn()")
	s.administer("SELECT pg_switch_wal()")
	s.awaitSQL(s.secret("postgres", "uri"),
		"SELECT restart_lsn >= '"+end+"' FROM pg_replication_slots WHERE slot_name ~ 'main$'", "true")
}

func TestNamespaceComesBackFromCopies(t *testing.T) {
	original, _ := newBackedUpShop(t)
	publisher := newShop(t, "  instances: 1\n")
	publisher.patch(`{"parameters": {"wal_level": "logical"}}`)
	publisher.awaitSQL(publisher.secret("postgres", "uri"), "current_setting('wal_level')", "logical")
	publisher.administer("CREATE TABLE feed (id int); CREATE PUBLICATION feed FOR TABLE feed")
	original.administer("CREATE TABLE feed (id int)")
	original.administer("CREATE SUBSCRIPTION feed CONNECTION '" + publisher.secret("postgres", "uri") +
		"' PUBLICATION feed")

	// The volume of shop-1 is copied later than the others, and the archive reaches further still.
	original.write(addRows)
	taken := original.snapshot()
	original.write(addRows)
	copiedRows := original.read(allRows)
	wait.For(t, "shop-1 to have the rows", func() error {
		if rows, err := original.try("exec", "shop-1", "--", "psql", "-dshop", "-Atc", allRows); rows != copiedRows {
			return fmt.Errorf("they differ: %w", err)
		}
		return nil
	})
	original.copyClaim("data-shop-1", taken)
	original.crashLeader()
	original.write(addRows)
	lastRows := original.read(allRows)
	original.awaitArchived()

	// Under another name, with the record and the Secrets. The slot is free, and must stay so.
	original.patch(`{"hibernate": true}`)
	original.awaitField("pods", "{.items[*].metadata.name}", "")
	publisher.administer("INSERT INTO feed VALUES (1)")
	staging := newNamespace(t).plugin()
	staging.restoreClaims(taken, "data-shop-0", "data-shop-1")
	staging.createClaim("data-shop-2")
	staging.create(slices.Concat(taken.objects, taken.resources), taken.namespace)
	staging.eventually(3, "only some members are back", "status")
	staging.eventually(3, "--force --to shop-1", "explain")
	wait.Throughout(t, 12*time.Second, "no leader", func() error {
		if leader := staging.resource().Status.Leader; leader != "" {
			return errors.New(leader + " leads")
		}
		return nil
	})
	staging.restoreVolume("data-shop-2", taken.volumes+"/data-shop-2")
	staging.awaitEventSaying("RestoredFromCopies", "no storage has an archive of it under this name")
	staging.awaitEventSaying("SubscriptionsDisabled", "feed in postgres")
	staging.awaitSQL(staging.secret("app", "uri"), allRows, copiedRows)
	staging.awaitSQL(staging.secret("postgres", "uri"), "current_setting('max_logical_replication_workers')", "4")
	staging.awaitSQL(staging.secret("postgres", "uri"), "SELECT count(*) FROM feed", "0")
	staging.administer("DROP SUBSCRIPTION feed")
	staging.deleteResource()

	// Under its own name, with nothing but the claims, the storage's Secret and the resource.
	original.deleteNamespace()
	original.kubectl("create", "namespace", original.namespace)
	original.restoreClaims(taken, "data-shop-0", "data-shop-1", "data-shop-2")
	isNotNeeded := func(object unstructured.Unstructured) bool {
		return object.GetName() != "s3" && object.GetKind() != v1.Kind
	}
	original.create(slices.DeleteFunc(slices.Concat(taken.objects, taken.resources), isNotNeeded), taken.namespace)
	original.awaitEventSaying("RestoredFromCopies", "the archive was replayed")
	original.awaitRunning()
	original.awaitSQL(original.secret("app", "read-only-uri"), allRows, lastRows)
	original.awaitSQL(original.secret("postgres", "uri"), "SELECT count(*) FROM feed", "1")
	original.awaitCondition(v1.ConditionArchiving, "Restorable")
}

func TestASingleMemberComesBackOnNewClaims(t *testing.T) {
	s, _ := newBackedUpShop(t, "  users:", "  instances: 1\n  users:", "storage: {size: 1Gi}",
		"storage: {size: 1Gi, wal: {size: 1Gi}}", "version: 15", "version: 18")
	s.write(addRows)
	taken, rows := s.snapshot(), s.read(allRows)
	archive := s.backUp("before").Archive
	s.write(addRows)
	s.awaitArchived()

	s.patch(`{"hibernate": true, "backup": {"replayOntoCopies": false}}`)
	s.awaitField("pods", "{.items[*].metadata.name}", "")
	s.kubectl("delete", "pvc", "--all")
	s.restoreClaims(taken, "data-shop-0", "wal-shop-0")
	s.patch(`{"hibernate": false}`)
	s.awaitEventSaying("RestoredFromCopies", "the archive was not replayed")
	s.awaitRunning()
	s.awaitSQL(s.secret("app", "uri"), allRows, rows)
	if next := s.backUp("after").Archive; next == archive {
		t.Errorf("it goes on writing to the archive %s, whose history it has left", archive)
	}
}
