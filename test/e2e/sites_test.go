//go:build e2e

package e2e

import (
	"strings"
	"testing"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/lab"
)

// siteManifest gives the manual's example for a site whose source is the other one.
func siteManifest(t *testing.T, other shop) string {
	edits := strings.NewReplacer(
		"shop.east.example.com", "shop."+other.namespace+".svc",
		"  users:", "  instances: 2\n  users:",
	)
	return edits.Replace(readExample(t, "site.yaml"))
}

func (s shop) trust(other shop) {
	s.applySecret("other-site", map[string]string{"username": "other_site", "ca.crt": other.secret("app", "ca.crt")})
}

func (s shop) awaitFollowing() v1.PostgresqlStatus {
	s.t.Helper()
	s.awaitCondition(v1.ConditionReady, "Following")
	return s.await("a standby cluster that knows its lag", func(status v1.PostgresqlStatus) bool {
		return status.Phase == v1.PhaseRunning && status.Source != nil && status.Source.LagBytes != nil
	})
}

// oldFiles changes when a member is copied anew, and not when it is rewound.
func (s shop) oldFiles() (times string) {
	const sql = "SELECT (pg_stat_file(pg_relation_filepath('pg_am'))).modification"
	for _, pod := range []string{"shop-0", "shop-1"} {
		times += s.kubectl("exec", pod, "--", "psql", "-Atc", sql)
	}
	return times
}

func TestSitesSwapAndSwapBack(t *testing.T) {
	t.Parallel()
	east, west := newNamespace(t).plugin(), newNamespace(t).plugin()
	for _, site := range []plugin{east, west} {
		site.applySecret("passwords", map[string]string{"app": "at both sites", "other_site": "this one too"})
	}
	withoutSource, _, _ := strings.Cut(siteManifest(t, west.shop), "  source:")
	east.apply(withoutSource)
	east.awaitRunning()
	west.trust(east.shop)
	west.apply(siteManifest(t, east.shop))
	west.awaitFollowing()
	east.trust(west.shop)
	load := lab.StartLoad(t, east.secret("app", "uri"), west.secret("app", "uri"))
	files := east.oldFiles() + west.oldFiles()
	west.eventually(0, "ahead, of which", "status")
	const patient = "--operator-timeout=2m"
	east.run(4, "must first name the other site", "swap", "--to-namespace", west.namespace, "--yes", patient)

	// By edits, in the order in which only the proof keeps two writers apart.
	west.patch(`{"source": {"standby": false}}`)
	west.awaitMessage(v1.ConditionReady, "waits until the source has been demoted")
	load.Verify()
	load.TakeLongestGap()
	east.apply(siteManifest(t, west.shop))
	west.awaitCondition(v1.ConditionReady, "Serving")
	load.Verify()
	t.Log("by edits, writes paused for", load.TakeLongestGap())
	east.awaitFollowing()
	east.awaitEvent("Demoted")
	west.awaitRunning()

	load.TakeLongestGap()
	west.run(0, "follows it", "swap", "--to-namespace", east.namespace, "--yes", patient)
	load.Verify()
	t.Log("by one command, writes paused for", load.TakeLongestGap())
	east.awaitRunning()
	if status := west.awaitFollowing(); len(status.Notices) > 0 {
		t.Errorf("the standby cluster has the notices %v", status.Notices)
	}
	load.Stop()

	// The first site commits what the second does not get, and is lost.
	east.write("CREATE TABLE orders AS SELECT 'before' AS id")
	west.awaitSQL(west.secret("app", "uri"), "SELECT count(*) FROM orders", "1")
	west.patch(`{"source": {"server": {"port": 1}}}`)
	west.await("the source to be silent", func(status v1.PostgresqlStatus) bool {
		return status.Source.Message != ""
	})
	east.awaitSQL(east.secret("postgres", "uri"),
		"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_replication WHERE usename = 'other_site'", "0")
	east.write("INSERT INTO orders VALUES ('lost')")
	east.patch(`{"hibernate": true}`)
	east.awaitField("pods", "{.items[*].metadata.name}", "")
	west.run(0, "This may have lost every commit", "promote", "--force", "--yes", patient)
	west.write("INSERT INTO orders VALUES ('after')")
	west.eventually(0, "every commit that the source made", "history")

	east.patch(`{"hibernate": false, "source": {"standby": true}}`)
	east.awaitSQL(east.secret("app", "read-only-uri"), "SELECT string_agg(id, ' ') FROM orders", "before after")
	east.awaitFollowing()
	east.eventually(0, "/lost-commits/", "status")
	west.awaitRunning()
	if now := east.oldFiles() + west.oldFiles(); now != files {
		t.Errorf("a member was copied anew: the files were of %s, and are of %s", files, now)
	}
}
