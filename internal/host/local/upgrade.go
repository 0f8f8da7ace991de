package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// dataVersions gives those of the members' data. They differ only if an upgrade was interrupted.
func (d *directory) dataVersions() (versions []int) {
	entries, _ := os.ReadDir(d.file("members"))
	for _, entry := range entries {
		if version := wal.DataVersion(filepath.Join(d.file("members", entry.Name()), "data")); version != 0 {
			versions = append(versions, version)
		}
	}
	return versions
}

// planUpgrade orders one if any member has data of an earlier version than the resource asks for.
func (d *directory) planUpgrade(state *desired.State, binDir, oldBinDir string) error {
	oldest := state.Version
	if versions := d.dataVersions(); len(versions) > 0 {
		oldest = slices.Min(versions)
	}
	if served := max(oldest, int(d.Version)); served > state.Version {
		return fmt.Errorf("spec.version: the data in %s is of PostgreSQL %d, which %d cannot read",
			d.path, served, state.Version)
	}
	if oldest == state.Version {
		return nil
	}
	if state.Paused {
		return errors.New("spec.failover.paused: a paused cluster is not upgraded; take that out, or the new version")
	}
	oldBinDir, found := findPrograms(oldest, oldBinDir)
	if !found {
		return fmt.Errorf("spec.version: the upgrade of the data in %s needs PostgreSQL %d too, which was not found; "+
			"install it, or name its programs with --old-bin-dir", d.path, oldest)
	}
	logrus.Infof("Upgrading from PostgreSQL %d to %d", oldest, state.Version)
	state.Programs = []desired.Programs{{Version: oldest, BinDir: oldBinDir}, {Version: state.Version, BinDir: binDir}}
	state.Upgrade.UpgradeOrder = ha.UpgradeOrder{ID: rand.Text(), From: oldest, To: state.Version}
	return nil
}

// awaitUpgrade returns nil if there is no order, or if ctx ends.
func (d *directory) awaitUpgrade(ctx context.Context, members []*member, order desired.Upgrade) error {
	if order.ID == "" {
		return nil
	}
	var last report.Upgrade
	var check report.UpgradeCheck
	tell := time.NewTicker(quietTime)
	defer tell.Stop()
	interrupted := retry.Until(ctx, retry.Every(50*time.Millisecond), func() bool {
		_, leader := findLeader(members)
		if leader.Rejected != "" && !leader.Upgrade.Served() {
			last.Failure = "spec.parameters or spec.hba: " + leader.Rejected
			return true
		}
		select {
		case <-tell.C:
			logMessages(members)
		default:
		}
		last = leader.Upgrade
		if leader.UpgradeCheck != nil {
			check = *leader.UpgradeCheck
		}
		hasFailed := last.Order.ID == order.ID && last.Stage == ha.UpgradeAbandoned && last.Failure != ""
		return hasFailed || last.Stage == ha.UpgradeDone && last.Order.To == order.To
	})
	if interrupted != nil {
		return nil
	}
	if last.Stage != ha.UpgradeDone || last.Order.To != order.To {
		return fmt.Errorf("spec.version: the data is still of PostgreSQL %d, since the upgrade failed: %s",
			order.From, last.Failure)
	}
	for _, warning := range append(check.Warnings, last.Failure) {
		if warning != "" {
			logrus.Warn(warning)
		}
	}
	d.Version = int32(order.To)
	return d.save()
}
