package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// site is one of two clusters, with what their tests have in common.
type site struct {
	*lab.Cluster
	t *testing.T
}

// twoSites starts a cluster and a standby cluster of it. The settings are added to standby_cluster.
func twoSites(t *testing.T, binDir string, members int, settings string) (east, west site) {
	east = site{lab.Start(t, lab.Options{BinDir: binDir, Members: members, Settings: quick}), t}
	following := fmt.Sprintf("%sstandby_cluster: {host: %q, %s}", quick, east.hosts(), settings)
	west = site{east.Network.NewCluster(lab.Options{BinDir: binDir, Members: members, Settings: following}), t}
	west.each((*lab.Member).Start)
	west.awaitFollowing()
	return east, west
}

func (s site) each(do func(*lab.Member)) {
	for _, m := range s.Members {
		do(m)
	}
}

func (s site) addresses() (ips []string) {
	s.each(func(m *lab.Member) { ips = append(ips, m.IP) })
	return ips
}

func (s site) hosts() string { return strings.Join(s.addresses(), ",") }

func loadOnBoth(east, west site) lab.Load {
	var uris []string
	for _, m := range slices.Concat(east.Members, west.Members) {
		uris = append(uris, m.URI())
	}
	return lab.StartLoad(east.t, uris...)
}

// awaitFollowing waits until the given members, or else all, are a standby cluster that takes WAL.
func (s site) awaitFollowing(members ...*lab.Member) (leader *lab.Member) {
	s.t.Helper()
	if len(members) == 0 {
		members = s.Members
	}
	wait.For(s.t, "a standby cluster that follows", func() (err error) {
		leader = nil
		for _, m := range members {
			r := m.Report()
			if !r.Follows || r.Role != report.Standby || !r.Streaming || r.Reason != "" {
				err = errors.Join(err, fmt.Errorf("%s is %q: %s", m.Name, r.Role, r.Message))
			}
			if r.Leads() {
				leader = m
			}
		}
		if leader == nil {
			return errors.Join(err, errors.New("no member leads"))
		}
		return err
	})
	return leader
}

// awaitCopyOf waits until every member has what a primary has committed so far.
func (s site) awaitCopyOf(primary *lab.Member) {
	s.t.Helper()
	mark := primary.SQL("CREATE TABLE IF NOT EXISTS marks (id xid8); " +
		"INSERT INTO marks VALUES (pg_current_xact_id()) RETURNING id")
	s.each(func(m *lab.Member) { m.AwaitSQL("SELECT count(*) FROM marks WHERE id = '"+mark+"'", "1") })
}

// awaitSiteSlots waits until every member keeps WAL for the other site.
func (s site) awaitSiteSlots() {
	s.t.Helper()
	const sql = "SELECT count(*) FROM pg_replication_slots WHERE slot_name ~ '^howdah__site_'"
	s.each(func(m *lab.Member) { m.AwaitSQL(sql, "2") })
}

func (s site) patch(settings string) {
	s.t.Helper()
	s.Members[0].Must(http.MethodPatch, "/config", settings)
}

func (s site) follow(other site) {
	s.t.Helper()
	s.patch(fmt.Sprintf(`{"standby_cluster": {"host": %q}}`, other.hosts()))
}

func (s site) cutOffFrom(other site) {
	s.each(func(m *lab.Member) { m.Deafen(other.addresses()...) })
}

func (s site) trySwap(other site) (said string, err error) {
	return viaAgent(s.Members[0], func(from cli.Target, terminal *cli.Terminal) error {
		to, err := cli.OpenAgents("", []string{other.Members[0].IP + ":8008"}, cli.AgentAccess{})
		if err != nil {
			return err
		}
		return cli.Swap(s.t.Context(), from, to, terminal)
	})
}

// swapTo gives the new primary, once both sites are whole.
func (s site) swapTo(other site) *lab.Member {
	s.t.Helper()
	if said, err := s.trySwap(other); err != nil {
		s.t.Fatal(said, err)
	}
	s.awaitFollowing()
	return other.AwaitWhole()
}

func (s site) promoteByForce() (said string) {
	s.t.Helper()
	said, err := viaAgent(s.Members[0], func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Promote(s.t.Context(), target, terminal, true)
	})
	if err != nil {
		s.t.Fatal(said, err)
	}
	return said
}

func (s site) status() string {
	said, _ := viaAgent(s.Members[0], func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Status(s.t.Context(), target, terminal)
	})
	return said
}

// files identifies a file that a rewind leaves alone, and that a new copy replaces, on each member.
func (s site) files() (identities []string) {
	const sql = "SELECT (pg_stat_file(pg_relation_filepath('pg_am'))).modification"
	s.each(func(m *lab.Member) { identities = append(identities, m.SQL(sql)) })
	return identities
}

func (s site) wantSameFiles(before []string) {
	s.t.Helper()
	if now := s.files(); !slices.Equal(before, now) {
		s.t.Errorf("a member was copied anew: its files were of %v, and are of %v", before, now)
	}
}

func reasonIs[R ~string](reason R) func(report.Member) bool {
	return func(r report.Member) bool { return r.Reason == string(reason) }
}
