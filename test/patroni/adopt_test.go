//go:build e2e

package patroni

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	startedAt = "SELECT pg_postmaster_start_time()"
	timeline  = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)::int"
)

// The steps are those of docs/patroni.md, there and back.
func TestAdoptPatroniCluster(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{
		BinDir:     pgtest.BinDirs()[0],
		Members:    3,
		Production: true,
		Settings:   patient + "failure_timeout: 4s, synchronous_mode: true, postgresql: {use_pg_rewind: true}",
	})
	for _, m := range c.Members {
		// As in most files, the rules are given only for the bootstrap. There are no checksums.
		rules := "  pg_hba: [host replication replicator all scram-sha-256, host all all all scram-sha-256, " +
			"local all all trust]\n"
		edit(t, m, rules, "", ", data-checksums]\n", "]\n"+rules)
	}
	launchPatroni(t, c.Members)
	etcd, members := etcdClient(t, c), c.Members
	var primary *lab.Member
	wait.For(t, "a second timeline", func() error {
		_, reply, _ := members[0].Call(http.MethodPost, "/switchover", `{"leader": "m0"}`)
		for _, primary = range members[1:] {
			if get(primary, "/primary").code == http.StatusOK {
				return nil
			}
		}
		return errors.New(reply)
	})
	awaitPatroni(t, primary, members)
	standbys := c.Others(primary)
	primary.Must(http.MethodPatch, "/config",
		`{"ignore_slots": [{"name": "barman"}], `+
			`"postgresql": {"parameters": {"work_mem": "7MB", "shared_bufers": "1GB"}}}`)
	rules, err := os.OpenFile(filepath.Join(primary.DataDir, "pg_hba.conf"), os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	fmt.Fprintln(rules, "host all edited_by_hand all reject")
	check(t, rules.Close())
	for _, m := range members {
		put(t, m, "volume/data/witness-"+m.Name, "")
	}
	load := c.Load()

	newcomer := c.Add()
	refused := func(m *lab.Member, verb, want string) {
		t.Helper()
		if output, code := runAgent(m, verb); code != 1 || !strings.Contains(output, want) {
			t.Fatalf("agent %s on %s: exit code %d, and no %q in %s", verb, m.Name, code, want, output)
		}
	}
	refused(newcomer, "run", "Patroni has a cluster of this scope")
	refused(standbys[0], "adopt", "run this on the host of the primary")
	primary.Must(http.MethodPatch, "/config",
		`{"slots": {"feed": {"type": "logical", "database": "none", "plugin": "pgoutput"}}}`)
	awaitText(t, "the slot to be in the settings", "feed", func() string { return get(primary, "/config").body })
	refused(primary, "adopt", "slots.feed: unsupported")
	if strings.Contains(get(primary, "/config").body, "pause") {
		t.Fatal("an adoption that was refused has paused Patroni")
	}
	primary.Must(http.MethodPatch, "/config", `{"slots": null}`)
	adopt := func() string {
		output, _ := runAgent(primary, "adopt")
		return output
	}
	awaitText(t, "the adoption to begin", "Patroni is paused", adopt)
	primary.SQL("SELECT pg_create_physical_replication_slot('barman', true)")

	// The primary's agent comes too early, and must wait for the last Patroni.
	before := primary.SQL(startedAt)
	newcomer.Start()
	for _, m := range []*lab.Member{standbys[0], primary} {
		if m == primary {
			// A second adoption no longer sees the member that has an agent.
			_, err := etcd.Delete(t.Context(), "/service/lab/members/"+standbys[0].Name)
			check(t, err)
			wait.For(t, "a second adoption to name the slots that it leaves", func() error {
				output := adopt()
				if !strings.Contains(output, "slot barman: left") ||
					!strings.Contains(output, ": "+standbys[1].Name+", "+primary.Name+".") {
					return errors.New(output)
				}
				return nil
			})
		}
		stop(m, patroniProgram)
		m.Start()
		m.AwaitReport("that it waits", func(r report.Member) bool {
			return r.Reason == "Adopting" && strings.Contains(r.Message, "waiting for an agent")
		})
	}
	newcomer.AwaitReport("that it must not run initdb", func(r report.Member) bool {
		return r.Reason == "DataElsewhere"
	})
	wait.Throughout(t, time.Second, "nothing to be touched while a Patroni runs", func() error {
		got := fmt.Sprint(primary.SQL(startedAt), get(primary, "/primary").code, get(standbys[0], "/primary").code,
			get(standbys[0], "/replica").code)
		if key := leaderKey(t, etcd); got != fmt.Sprint(before, 200, 503, 200) || strings.HasSuffix(key, "false") {
			return fmt.Errorf("got %s, and the leader key is %s", got, key)
		}
		return nil
	})
	newcomer.Stop()
	load.AwaitCommits()
	stop(standbys[1], patroniProgram)
	standbys[1].Start()

	if leader := c.AwaitWhole(members...); leader != primary || primary.SQL(timeline) != "2" {
		t.Fatalf("%s leads, on timeline %s", leader.Name, leader.SQL(timeline))
	}
	load.Verify()
	_, since, _ := strings.Cut(primary.Log(), "Taking PostgreSQL over")
	if strings.Count(since, "ready to accept connections") != 1 {
		t.Errorf("the primary was not restarted exactly once")
	}
	awaitText(t, "the leader key", primary.Name+", leased: false", func() string { return leaderKey(t, etcd) })
	for _, m := range members {
		if _, err := os.Stat(filepath.Join(m.DataDir, "witness-"+m.Name)); err != nil {
			t.Errorf("%s has not kept its data directory: %v", m.Name, err)
		}
		m.AwaitSQL("SHOW work_mem", "7MB")
		m.AwaitSQL("SHOW wal_log_hints", "on")
		m.AwaitSQL("SELECT count(*) FROM pg_hba_file_rules WHERE user_name = '{edited_by_hand}'", "1")
		m.AwaitSQL("SELECT current_setting('max_slot_wal_keep_size') || current_setting('log_checkpoints')", "-1on")
		m.AwaitSQL("SELECT count(*) FROM pg_replication_slots WHERE slot_name !~ '^(howdah|barman)'", "0")
	}
	primary.AwaitSQL("SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'barman'", "1")

	// The adopted members can be fenced and promoted, and rejoin.
	primary.PowerOff()
	successor := c.AwaitWhole(standbys...)
	load.Verify()
	primary.Restore()
	c.AwaitWhole(members...)

	// The way back.
	successor.Must(http.MethodPost, "/switchover",
		fmt.Sprintf(`{"leader": %q, "candidate": %q}`, successor.Name, primary.Name))
	c.AwaitWhole(members...)
	for _, m := range append(standbys, primary) {
		m.Stop()
	}
	if key := leaderKey(t, etcd); key != "absent" {
		t.Errorf("the leader key is %s after the last agent", key)
	}
	_, err = etcd.Delete(t.Context(), "/service/lab/howdah/", clientv3.WithPrefix())
	check(t, err)
	for _, m := range members {
		check(t, os.RemoveAll(m.DataDir+".howdah"))
	}
	startPatroni(primary)
	awaitCode(t, primary, "/config", http.StatusOK)
	primary.Must(http.MethodPatch, "/config", `{"pause": null}`)
	awaitCode(t, primary, "/primary", http.StatusOK)
	for _, m := range standbys {
		startPatroni(m)
	}
	awaitPatroni(t, primary, members)
	load.Verify()
	primary.AwaitSQL("SELECT count(*) FROM pg_replication_slots WHERE slot_name LIKE 'howdah%'", "0")

	// The data is Patroni's again.
	stop(standbys[0], patroniProgram)
	refused(standbys[0], "run", "Patroni was not paused for an adoption")
}
