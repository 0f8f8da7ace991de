//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	majorVersion = "current_setting('server_version_num')::int / 10000"
	upgradable   = "  rollout: {provingTime: 1s}\n  pooler: {drainTimeout: 15s}\n"
)

func (s shop) trapsState() string { return s.read("(" + pgtest.TrapsState + ")") }

// awaitAsItBegan waits until nothing of an online upgrade is left.
func (s shop) awaitAsItBegan(version string) {
	s.t.Helper()
	wait.Within(s.t, 5*wait.Patience, "the spares and the second image to go", func() error {
		members := v1.LabelComponent + "=postgres"
		containers := s.kubectl("get", "pods", "-l", members, "-o", "jsonpath={.items[*].spec.containers[*].name}")
		claims := s.kubectl("get", "pvc", "-l", members, "-o", "name")
		if containers != "postgres postgres postgres" || len(strings.Fields(claims)) != 3 {
			return fmt.Errorf("there are %s, and %s", containers, claims)
		}
		return nil
	})
	s.awaitRunning()
	s.awaitSQL(s.secret("app", "read-only-uri"), majorVersion, version)
	s.awaitSQL(s.secret("app", "uri"), `current_setting('wal_level') || (SELECT count(*) FROM pg_publication)
		|| (SELECT count(*) FROM pg_class WHERE relreplident = 'f')`, "replica00")
	if _, err := s.try("get", "service/shop-preview"); err == nil {
		s.t.Error("the Service shop-preview is left")
	}
}

func TestMajorUpgradeOnline(t *testing.T) {
	s, _ := newBackedUpShop(t, "  backup:", upgradable+"  backup:")
	howdah := s.plugin()
	s.write(pgtest.TrapsOfOwner)
	password := s.secret("app", "password")
	load := s.load()
	// This only makes its tables, since DDL would start the upgrade again.
	s.pgbench()()
	howdah.run(0, "online, or in place", "upgrade", "--check", "--to", "18")

	s.patch(`{"version": 18, "upgrade": {"hold": true}}`)
	s.awaitStep(v1.UpgradeCopying, "")
	operator(t, "delete", "pods", "--all", "--wait=false")
	s.awaitStep(v1.UpgradeHeld, "spec.upgrade.hold")
	howdah.eventually(0, "Held", "status")
	howdah.run(0, "shop-3/agent", "logs", "--member", "shop-3", "--tail=1")
	howdah.run(0, "shop-0/postgres-previous", "logs", "--member", "shop-0", "--tail=1")

	// The old side fails over, and the copy starts again.
	leader := s.resource().Status.Leader
	s.kubectl("delete", "pod", leader, "--grace-period=0", "--force")
	s.awaitStep(v1.UpgradeCopying, "the leader has changed")
	load.Verify()
	s.awaitStep(v1.UpgradeHeld, "")
	s.write(pgtest.SpringTraps(1))
	want := s.trapsState()
	preview := strings.Replace(s.secret("app", "read-only-uri"), "shop-repl", "shop-preview", 1)
	s.awaitSQL(preview, majorVersion+" || ' ' || pg_is_in_recovery() || (SELECT n FROM emptied)", "18 true1")

	finish := s.pgbenchAgain()
	s.patch(`{"upgrade": {"hold": false}}`)
	s.awaitStep(v1.UpgradeReversible, "15 keeps up")
	t.Log("the longest transaction took", finish())
	load.Verify()
	s.awaitSQL(s.secret("app", "uri"), majorVersion, "18")
	s.awaitSQL(s.secret("app", "read-only-uri"), majorVersion, "18")
	if got := s.trapsState(); got != want || s.secret("app", "password") != password {
		t.Errorf("the new version has %s and not %s, or another password", got, want)
	}
	s.awaitCondition(v1.ConditionArchiving, "Restorable")

	s.write("ALTER TABLE keyless ADD COLUMN later int; UPDATE keyless SET later = 1")
	s.awaitStep(v1.UpgradeCompleted, "DDL has run in database shop (ALTER TABLE public.keyless)")
	s.awaitEvent("WayBackEnded")
	s.awaitAsItBegan("18")
	load.Verify()
	s.patch(`{"version": 15}`)
	s.awaitCondition(v1.ConditionStalled, "VersionTooOld")
}

func TestMajorUpgradeIsTakenBack(t *testing.T) {
	s, _ := newBackedUpShop(t, "  backup:", upgradable+"  backup:")
	s.write(pgtest.TrapsOfOwner)
	load := s.load()
	finish := s.pgbench()
	s.plugin().run(0, "goes back, until", "upgrade", "--to", "18", "--yes")
	s.write(pgtest.SpringTraps(1))
	want := s.trapsState()

	load.ExpectReturn(15)
	s.patch(`{"version": 15}`)
	s.awaitSQL(s.secret("app", "uri"), majorVersion, "15")
	if got := s.trapsState(); got != want {
		t.Errorf("the old version has %s and not %s", got, want)
	}
	s.awaitEvent("UpgradeTakenBack")
	s.awaitAsItBegan("15")
	t.Log("the longest transaction took", finish())
	load.Verify()
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	if status := s.awaitRunning(); status.Upgrade != nil || status.Version != 15 {
		t.Errorf("got version %d and %+v", status.Version, status.Upgrade)
	}
}

// BenchmarkOnlineUpgrade measures the longest transaction through the pooler in a move to the
// new version and in one back, beside that in a switchover of the same cluster.
func BenchmarkOnlineUpgrade(b *testing.B) {
	const runs = 3
	var switchover, there, back figures.Samples
	for range runs {
		pauses := onlinePauses(b)
		switchover.Add(pauses[0])
		there.Add(pauses[1])
		back.Add(pauses[2])
	}
	fmt.Printf("With 210 MB, a switchover pauses for %s, an online upgrade's move for %s, and the move back for %s\n",
		switchover.Summary(), there.Summary(), back.Summary())
}

func onlinePauses(b *testing.B) (pauses []time.Duration) {
	s := newNamespace(b)
	s.apply(strings.Replace(example(b, upgradable), "size: 1Gi", "size: 10Gi", 1))
	defer s.deleteNamespace()
	s.awaitRunning()
	s.write("CREATE SCHEMA ballast")
	must(b, "", "env", "PGOPTIONS=-c search_path=ballast", filepath.Join(pgtest.Newest(b), "pgbench"),
		"--initialize", "--quiet", "--scale=14", s.secret("app", "uri"))
	finish := s.pgbench()
	s.switchOver(1, 5*time.Second)
	pauses = append(pauses, finish())

	s.patch(`{"version": 18, "upgrade": {"hold": true}}`)
	s.awaitStep(v1.UpgradeHeld, "")
	for _, move := range []struct{ edit, version string }{
		{`{"upgrade": {"hold": false}}`, "18"},
		{`{"version": 15, "maintenanceWindows": [{"start": "` + closedWindow() + `", "duration": "1h"}]}`, "15"},
	} {
		finish = s.pgbenchAgain()
		s.patch(move.edit)
		// Polling with kubectl would take a processor from the cluster.
		time.Sleep(10 * time.Second)
		s.awaitSQL(s.secret("app", "uri"), majorVersion, move.version)
		pauses = append(pauses, finish())
		if move.version == "18" {
			s.awaitStep(v1.UpgradeReversible, "15 keeps up")
		}
	}
	return pauses
}

// closedWindow gives the start of one that is not open now.
func closedWindow() string { return time.Now().UTC().Add(12 * time.Hour).Format("15:04") }
