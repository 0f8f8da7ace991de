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

// awaitStep has time for a rollout.
func (s shop) awaitStep(step v1.UpgradeStep, text string) {
	s.t.Helper()
	wait.Within(s.t, 5*wait.Patience, "the step "+string(step), func() error {
		p := s.resource()
		upgrade := p.Status.Upgrade
		isCurrent := upgrade != nil && p.Status.ObservedGeneration == p.Generation
		if !isCurrent || upgrade.Step != step || !strings.Contains(upgrade.Message, text) {
			return fmt.Errorf("it is %+v", upgrade)
		}
		return nil
	})
}

func (s shop) memberUIDs() string {
	return s.kubectl("get", "pods", "-l", v1.LabelComponent+"=postgres", "-o", "jsonpath={.items[*].metadata.uid}")
}

func TestMajorUpgradeInPlace(t *testing.T) {
	s, _ := newBackedUpShop(t, "  backup:", `  rollout: {provingTime: 1s}
  pooler: {drainTimeout: 15s}
  failover: {failureTimeout: 10s, leaseDuration: 30s}
  backup:`)
	howdah := s.plugin()
	s.write(addRows)
	rows := s.read("(" + allRows + ")")
	password := s.secret("app", "password")
	pods := s.memberUIDs()
	finish := s.pgbench()

	// Neither a check that fails nor one that passes touches a member.
	s.write("CREATE VIEW timed AS SELECT checkpoints_timed FROM pg_stat_bgwriter")
	howdah.run(4, "checkpoints_timed does not exist", "upgrade", "--check", "--to", "18")
	s.patch(`{"version": 18, "image": "docker.io/library/postgres:15"}`)
	s.awaitStep(v1.UpgradeCheckFailed, "has pg_upgrade (PostgreSQL) 15")
	s.awaitCondition(v1.ConditionStalled, "UpgradeCheckFailed")
	s.patch(`{"image": "docker.io/library/postgres:18"}`)
	s.awaitStep(v1.UpgradeCheckFailed, "VIEW timed")
	// The old data must not be given the new version's image.
	s.patch(`{"version": 15}`)
	s.awaitStep(v1.UpgradeWithdrawn, "")
	s.awaitMessage(v1.ConditionStalled, "was given for another major version")
	s.patch(`{"image": null}`)
	if status := s.awaitRunning(); status.Upgrade != nil {
		t.Errorf("got %+v", status.Upgrade)
	}
	s.write("DROP VIEW timed; CREATE UNLOGGED TABLE big AS SELECT generate_series(1, 600000)")
	s.patch(`{"version": 18}`)
	s.awaitStep(v1.UpgradeWaitingForMethod, "take over 16 MiB. In place it would pause writes for about")
	howdah.eventually(2, "WaitingForMethod", "status")

	closed := closedWindow()
	s.patch(`{"upgrade": {"method": "InPlace"}, "maintenanceWindows": [{"start": "` + closed + `", "duration": "1h"}]}`)
	s.awaitStep(v1.UpgradePreparingPods, "")
	wait.Throughout(t, 5*time.Second, "the same pods", func() error {
		if now := s.memberUIDs(); now != pods {
			return fmt.Errorf("they were %s, and are %s", pods, now)
		}
		return nil
	})

	// Once the members have the order, they need no operator.
	s.patch(`{"maintenanceWindows": null}`)
	s.awaitStep(v1.UpgradeConverting, "")
	operator(t, "delete", "pods", "--all", "--wait=false")
	s.awaitStep(v1.UpgradeCompleted, "upgraded from PostgreSQL 15 to 18")
	s.kubectl("wait", "postgresql/shop", "--for=jsonpath={.status.phase}=Running", "--timeout=5m")
	s.awaitField("pods/shop-0", "{.spec.containers[*].name}", "postgres")
	status := s.awaitRunning()
	t.Log("the longest transaction took", finish())
	s.awaitSQL(s.secret("app", "read-only-uri"), "current_setting('server_version_num')::int / 10000", "18")
	if status.Version != 18 || s.read("("+allRows+")") != rows || s.secret("app", "password") != password {
		t.Errorf("the version is %d, or the rows or the password have changed", status.Version)
	}
	s.awaitEvent("Upgraded")
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	howdah.run(0, "PostgreSQL 15", "backups")
	howdah.run(0, "PostgreSQL 18", "backups")

	s.patch(`{"version": 15}`)
	s.awaitCondition(v1.ConditionStalled, "VersionTooOld")
	s.write(addRows)
}

// BenchmarkMajorUpgrade measures the longest transaction through the pooler in an upgrade in place,
// which includes the two switchovers of its rollouts, beside a bare pg_upgrade of as much data.
func BenchmarkMajorUpgrade(b *testing.B) {
	const runs = 3
	// A scale of pgbench takes about 15 MB.
	for _, scale := range []int{14, 140} {
		var bare, howdah figures.Samples
		for range runs {
			bare.Add(pgtest.BareUpgrade(b, scale))
			howdah.Add(upgradePause(b, scale))
		}
		fmt.Printf("With %d MB, an upgrade in place pauses for %s and a bare one for %s: %.1f times as long\n",
			15*scale, howdah.Summary(), bare.Summary(), howdah.Median()/bare.Median())
	}
}

func upgradePause(b *testing.B, scale int) time.Duration {
	s := newNamespace(b)
	s.apply(strings.Replace(example(b, "  pooler: {}\n  rollout: {provingTime: 1s}\n"), "size: 1Gi", "size: 10Gi", 1))
	defer s.deleteNamespace()
	s.awaitRunning()
	s.write("CREATE SCHEMA ballast")
	must(b, "", "env", "PGOPTIONS=-c search_path=ballast", filepath.Join(pgtest.Newest(b), "pgbench"),
		"--initialize", "--quiet", fmt.Sprint("--scale=", scale), s.secret("app", "uri"))
	finish := s.pgbench()
	s.patch(`{"version": 18, "upgrade": {"method": "InPlace"}}`)
	s.awaitStep(v1.UpgradeCompleted, "")
	s.kubectl("wait", "postgresql/shop", "--for=jsonpath={.status.phase}=Running", "--timeout=5m")
	return finish()
}
