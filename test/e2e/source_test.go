//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// deleteResource deletes the resource, and waits until only what is kept is left.
func (s shop) deleteResource() {
	s.t.Helper()
	s.kubectl("delete", "postgresql/shop")
	s.awaitField("pods,services,statefulsets", "{.items[*].metadata.name}", "")
}

// awaitMismatch waits until status gives the choices, and checks that no member takes writes.
func (s shop) awaitMismatch(asked string) {
	s.t.Helper()
	s.awaitCondition(v1.ConditionStalled, "SourceMismatch")
	s.awaitMessage(v1.ConditionStalled, asked)
	s.awaitMessage(v1.ConditionStalled, "remove spec.source")
	noPrimary := func() error {
		for pod := range strings.FieldsSeq(s.get("pods", "{.items[*].metadata.name}")) {
			recovering, _ := s.try("exec", pod, "--", "psql", "-Atc", "SELECT pg_is_in_recovery()")
			if recovering == "f" {
				return fmt.Errorf("%s is a primary", pod)
			}
		}
		return nil
	}
	s.await("every member to say so", func(status v1.PostgresqlStatus) bool {
		return len(status.Members) == 2 && status.Members[0].Reason == "SourceMismatch" &&
			status.Members[1].Reason == "SourceMismatch"
	})
	wait.For(s.t, "no primary", noPrimary)
	wait.Throughout(s.t, 3*time.Second, "no primary", noPrimary)
}

func TestSourceIsNeverIgnored(t *testing.T) {
	original, s3 := newBackedUpShop(t, "  users:", "  instances: 1\n  users:")
	original.write(addRows)
	target := original.read("now()")
	original.write(addRows)
	original.administer("SELECT pg_switch_wal()")

	s := newNamespace(t)
	s.admit(s3)
	manifest := func(instead string) string {
		edits := strings.NewReplacer("production", original.namespace, `      target: {time: "2027-01-31T09:30:00Z"}`,
			instead)
		return edits.Replace(stored(t, "restore.yaml", s3)) + "  instances: 2\n"
	}
	made := manifest(`      target: {time: "` + target + `"}`)
	s.apply(made)
	s.awaitRunning()
	s.write(addRows)
	rows := s.read(allRows)

	// The pods of a resource that is deleted without them go on running.
	s.kubectl("delete", "postgresql/shop", "--cascade=orphan")
	s.apply(manifest(`      target: {time: "2031-01-01T00:00:00Z"}`))
	s.awaitMismatch("up to 2031-01-01T00:00:00Z")

	s.deleteResource()
	s.apply(manifest(`      target: {time: "2030-01-01T00:00:00Z"}`))
	s.awaitMismatch("up to 2030-01-01T00:00:00Z")
	s.patch(`{"source": null}`)
	s.awaitRunning()
	s.awaitSQL(s.secret("app", "uri"), allRows, rows)

	s.deleteResource()
	s.apply(made)
	s.awaitRunning()
	s.awaitSQL(s.secret("app", "uri"), allRows, rows)

	// The record alone also keeps a source from being used, and status says so.
	s.deleteResource()
	s.kubectl("delete", "pvc", "--all")
	s.apply(made)
	s.awaitCondition(v1.ConditionStalled, "VolumesLost")
}
