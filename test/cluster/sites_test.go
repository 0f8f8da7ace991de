package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestSitesSwapBothWaysWithoutLossOrCopy(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		east, west := twoSites(t, binDir, 2, "")
		load := loadOnBoth(east, west)
		eastFiles, westFiles := east.files(), west.files()
		for range 2 {
			load.TakeLongestGap()
			primary := east.swapTo(west)
			load.Verify()
			t.Log("writes paused for", load.TakeLongestGap())
			east.awaitCopyOf(primary)
			const streams = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND "
			primary.AwaitSQL(streams+"client_addr = ANY('{"+east.hosts()+"}')", "1")
			east, west = west, east
		}
		east.wantSameFiles(eastFiles)
		west.wantSameFiles(westFiles)
	})
}

func TestAPromotionWaitsForASourceThatIsLostHalfWay(t *testing.T) {
	t.Parallel()
	east, west := twoSites(t, pgtest.Newest(t), 2, "")
	load := loadOnBoth(east, west)
	leader := west.awaitFollowing()
	west.patch(`{"standby_cluster": null}`)
	leader.AwaitReport("that it waits", reasonIs(ha.ReasonWaitingForHandover))
	load.AwaitCommits()

	// The last commits and the farewell stay at the old site, and every agent forgets all that it has not stored.
	west.cutOffFrom(east)
	load.AwaitCommits()
	east.follow(west)
	east.Members[0].AwaitReport("the demotion", func(r report.Member) bool { return r.Follows })
	east.each((*lab.Member).KillAll)
	west.each((*lab.Member).KillAll)
	west.each((*lab.Member).Restore)
	leader.AwaitReport("that it waits", reasonIs(ha.ReasonWaitingForHandover))
	wait.Throughout(t, 5*time.Second, "no promotion", func() error {
		if r := leader.Report(); !r.Follows {
			return fmt.Errorf("it reports %+v", r)
		}
		return nil
	})

	east.each((*lab.Member).Restore)
	east.awaitCopyOf(west.AwaitWhole())
	load.Verify()
}

func TestAfterAForcedPromotionTheOldSiteKeepsItsCommitsAndRewinds(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		east, west := twoSites(t, binDir, 2, "")
		old := east.AwaitWhole()
		old.SQL("CREATE TABLE orders AS SELECT generate_series(1, 10000) AS id")
		west.awaitCopyOf(old)
		files := east.files()
		east.awaitSiteSlots()
		west.cutOffFrom(east)
		// These span checkpoints and segments, which the old site would recycle if it could.
		for range 3 {
			old.SQL("INSERT INTO orders VALUES (0)")
			old.SQL("SELECT pg_switch_wal()")
			old.SQL("CHECKPOINT")
		}
		east.each((*lab.Member).PowerOff)

		if said := west.promoteByForce(); !strings.Contains(said, "may have lost every commit") {
			t.Errorf("the promotion does not say what it may lose: %s", said)
		}
		primary := west.AwaitWhole()
		wait.For(t, "the history to say so too", func() error {
			history, err := viaAgent(primary, func(target cli.Target, terminal *cli.Terminal) error {
				return cli.History(t.Context(), target, terminal)
			})
			if !strings.Contains(history, "every commit that the source made after") {
				return errors.Join(err, errors.New(history))
			}
			return nil
		})
		primary.SQL("DELETE FROM orders WHERE id > 5000")
		east.each((*lab.Member).Restore)
		old = east.AwaitWhole()
		old.SQL("INSERT INTO orders VALUES (0)")
		old.SQL("CHECKPOINT")
		east.each(func(m *lab.Member) { m.SQL("CHECKPOINT") })
		west.each((*lab.Member).Heal)

		east.follow(west)
		east.awaitCopyOf(primary)
		east.awaitFollowing()
		east.wantSameFiles(files)
		for _, m := range east.Members {
			m.AwaitSQL("SELECT count(*) FROM orders", "5000")
			wantLostCommits(t, m, binDir, 4)
		}
		west.awaitCopyOf(west.swapTo(east))
	})
}

// wantLostCommits has pg_waldump read the WAL that a member's notice names.
func wantLostCommits(t *testing.T, m *lab.Member, binDir string, least int) {
	t.Helper()
	var dir string
	m.AwaitReport("where its commits are", func(r report.Member) bool {
		at := slices.IndexFunc(r.Notices, func(n report.Notice) bool { return n.Reason == report.LostCommitsKept })
		if at >= 0 {
			dir = regexp.MustCompile(`/\S+$`).FindString(r.Notices[at].Message)
		}
		return at >= 0
	})
	segments, _ := filepath.Glob(filepath.Join(dir, strings.Repeat("[0-9A-F]", 24)))
	commits := 0
	for _, segment := range segments {
		// It fails where the WAL ends.
		dump, _ := m.Command(filepath.Join(binDir, "pg_waldump"), "--rmgr=Transaction", segment).Output()
		commits += strings.Count(string(dump), "desc: COMMIT")
	}
	if commits < least {
		t.Errorf("%s holds %d commits in %v, want at least %d", dir, commits, segments, least)
	}
}

func TestTheStreamBetweenSitesOutlastsAFailoverAtEitherEnd(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		east, west := twoSites(t, binDir, 2, "")
		old, leader := east.AwaitWhole(), west.awaitFollowing()
		heir := east.Others(old)[0]
		west.awaitCopyOf(old)
		files := west.files()
		east.awaitSiteSlots()

		west.cutOffFrom(east)
		writeAndRecycle := func(primary *lab.Member) {
			for range 12 {
				primary.SQL("INSERT INTO marks VALUES ('1'); SELECT pg_switch_wal()")
				primary.SQL("CHECKPOINT")
			}
		}
		writeAndRecycle(old)
		heir.SQL("CHECKPOINT")
		old.PowerOff()
		east.AwaitWhole(heir)
		writeAndRecycle(heir)
		leader.PowerOff()
		survivor := west.Others(leader)[0]
		survivor.Heal()
		west.awaitFollowing(survivor)
		survivor.AwaitSQL("SELECT count(*) FROM marks WHERE id = '1'", "24")
		survivor.AwaitSQL("SELECT slot_name ~ '^howdah__site_' FROM pg_stat_wal_receiver", "t")

		leader.Restore()
		west.awaitCopyOf(heir)
		west.wantSameFiles(files)
	})
}

func TestADelayedStandbyClusterShowsItsLagAndCatchesUpToBePromoted(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		east, west := twoSites(t, binDir, 2, "")
		primary := east.AwaitWhole()
		primary.SQL("CREATE TABLE orders (id int)")
		west.awaitCopyOf(primary)
		west.patch(`{"standby_cluster": {"recovery_min_apply_delay": "1h"}}`)
		west.each(func(m *lab.Member) { m.AwaitSQL("SHOW recovery_min_apply_delay", "1h") })
		primary.SQL("INSERT INTO orders VALUES (0)")
		primary.SQL("INSERT INTO orders SELECT generate_series(1, 500)")

		// After a restart PostgreSQL itself would take no WAL for that hour.
		west.each((*lab.Member).Stop)
		west.each((*lab.Member).Start)
		primary.SQL("INSERT INTO orders VALUES (0)")
		behind := regexp.MustCompile(`Source +\d+\.\d KiB and [1-9][0-9.]*s ahead, of which 0 B has not arrived`)
		wait.For(t, "the lag in status", func() error {
			if status := west.status(); !behind.MatchString(status) || !strings.Contains(status, "is Healthy") {
				return errors.New(status)
			}
			return nil
		})
		metrics := west.awaitFollowing().Must(http.MethodGet, "/metrics", "")
		for _, metric := range []string{"howdah_source_lag_bytes", "howdah_source_lag_seconds", "howdah_source_up"} {
			if !regexp.MustCompile(`(?m)^` + metric + `\S* [1-9]`).MatchString(metrics) {
				t.Errorf("%s is not above zero", metric)
			}
		}
		west.each(func(m *lab.Member) { m.AwaitSQL("SELECT count(*) FROM orders", "0") })

		east.swapTo(west)
		west.each(func(m *lab.Member) { m.AwaitSQL("SELECT count(*) FROM orders", "502") })
	})
}

func TestSitesSwapThroughTheirArchivesAndEachTakesItsOwnBackups(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		eastDir, westDir := pgtest.TempDir(t), pgtest.TempDir(t)
		network := lab.NewNetwork(t)
		newSite := func(settings, own string) site {
			s := site{network.NewCluster(lab.Options{BinDir: binDir, Members: 2, Settings: quick + settings}), t}
			s.each(func(m *lab.Member) {
				m.Edit("\ntags:", "\nbackup: {storages: [{name: main, directory: "+own+"}]}\ntags:")
			})
			return s
		}
		east, west := newSite("", eastDir), newSite("standby_cluster: {archive: true}", westDir)
		west.cutOffFrom(east)
		primary := startAll(east.Cluster)
		awaitFirstBackup(t, primary)
		code, reply, _ := primary.Call(http.MethodPatch, "/config", `{"standby_cluster": {"archive": true}}`)
		if code != http.StatusBadRequest || !strings.Contains(reply, "backup.source") {
			t.Errorf("a demotion with nothing to follow gives %d %s", code, reply)
		}
		east.each(func(m *lab.Member) {
			m.Edit("backup: {", "backup: {source: {directory: "+westDir+"}, ")
			m.Signal(lab.Agent, syscall.SIGHUP)
		})
		west.each(func(m *lab.Member) {
			m.Edit("backup: {", "backup: {source: {directory: "+eastDir+"}, ")
			m.Start()
		})
		awaitFirstBackup(t, west.awaitFollowing())
		load := loadOnBoth(east, west)
		eastFiles, westFiles := east.files(), west.files()
		for range 2 {
			load.TakeLongestGap()
			primary = east.swapTo(west)
			load.Verify()
			t.Log("writes paused for", load.TakeLongestGap())
			east, west = west, east
		}
		load.Stop()
		east.wantSameFiles(eastFiles)
		west.wantSameFiles(westFiles)

		// The backups of the site that follows again lead through both swaps.
		primary.SQL("CREATE TABLE last AS SELECT 1; SELECT pg_switch_wal()")
		west.each(func(m *lab.Member) { m.AwaitSQL("TABLE last", "1") })
		primary.SQL("INSERT INTO last VALUES (1)")
		primary.SQL("SELECT pg_switch_wal()")
		backUp(t, west.awaitFollowing(), "is in the storage main")
		restored := network.NewCluster(lab.Options{BinDir: binDir, Members: 1, Settings: quick})
		restored.Members[0].Edit("\ntags:", "\nbackup: {source: {directory: "+westDir+"}}\ntags:")
		startAll(restored).AwaitSQL("TABLE last", "1")
	})
}

func TestADemotionThatNobodyFollowsIsAWarningAndASwapMendsIt(t *testing.T) {
	t.Parallel()
	east, west := twoSites(t, pgtest.Newest(t), 1, "")
	load := loadOnBoth(east, west)
	east.follow(west)
	wait.For(t, "a warning", func() error {
		if status := east.status(); !strings.Contains(status, "warning: NoSuccessor") {
			return errors.New(status)
		}
		return nil
	})
	east.patch(`{"standby_cluster": null}`)
	east.Members[0].AwaitReport("that it waits", reasonIs(ha.ReasonWaitingForHandover))
	if said, err := west.trySwap(east); !errors.Is(err, cli.CodeRefused) {
		t.Errorf("a swap to the site that has no proof gives %s %v", said, err)
	}
	east.swapTo(west)
	load.Verify()

	code, reply, _ := east.Members[0].Call(http.MethodPatch, "/config", `{"standby_cluster": {"aply_delay": "4h"}}`)
	if code != http.StatusBadRequest || !strings.Contains(reply, "aply_delay") {
		t.Errorf("a mistyped key gives %d %s", code, reply)
	}
}

func TestAClusterIsNotDemotedToFollowAnotherDatabase(t *testing.T) {
	t.Parallel()
	options := lab.Options{BinDir: pgtest.Newest(t), Members: 1, Settings: quick}
	own := site{lab.Start(t, options), t}
	other := site{own.Network.NewCluster(options), t}
	startAll(other.Cluster)
	load := own.Load()
	own.follow(other)
	own.Members[0].AwaitReport("the mistake", reasonIs(ha.ReasonForeignSource))
	load.Verify()

	said, err := own.trySwap(other)
	if !errors.Is(err, cli.CodeRefused) || !strings.Contains(err.Error(), "different databases") {
		t.Errorf("a swap gives %s %v", said, err)
	}
	own.patch(`{"standby_cluster": null}`)
	own.Members[0].AwaitReport("nothing", reasonIs(""))
	load.Verify()
}

func TestAStandbyClusterMovesItsLeaderAndCopiesADamagedMemberAnew(t *testing.T) {
	t.Parallel()
	east, west := twoSites(t, pgtest.Newest(t), 2, "")
	primary, old := east.AwaitWhole(), west.awaitFollowing()
	said, err := viaAgent(old, func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Switchover(t.Context(), target, terminal, "")
	})
	if err != nil || west.awaitFollowing() == old {
		t.Fatal(said, err)
	}
	stray := filepath.Join(old.DataDir, "stray")
	if err := os.WriteFile(stray, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	said, err = viaAgent(old, func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Reinit(t.Context(), target, terminal, old.Name)
	})
	if _, statErr := os.Stat(stray); err != nil || statErr == nil {
		t.Fatal(said, err, statErr)
	}
	west.awaitCopyOf(primary)
}
