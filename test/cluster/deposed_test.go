package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	// quickLease is the lease that quick sets.
	quickLease = 4 * time.Second
	// pastTheLease is long enough for a primary that is going to stop to do so.
	pastTheLease = quickLease + 2*time.Second

	guardSession = "application_name = 'howdah supervisor'"
)

// onOneVersion is each for tests that wait long. They take the versions in turn, by number.
func onOneVersion(t *testing.T, number uint64, options lab.Options) (c *lab.Cluster, leader *lab.Member) {
	t.Parallel()
	options.BinDir = pgtest.Pick(t, number)
	c = lab.Start(t, options)
	return c, c.AwaitWhole()
}

// connect gives a session that lasts as long as the test, or as its server.
func connect(t *testing.T, m *lab.Member) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), m.URI())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func read(t *testing.T, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	defer cancel()
	_, err := conn.Exec(ctx, "SELECT 1")
	return err
}

// cutOff parts a member from its peers and the store. Clients still reach it.
func cutOff(c *lab.Cluster, m *lab.Member) (at time.Time) {
	m.CutFromStore()
	var peers []string
	for _, other := range c.Others(m) {
		peers = append(peers, other.IP)
	}
	m.Deafen(peers...)
	return time.Now()
}

// awaitLastRead fails the test if a read that begins over a lease after the cut is answered.
func awaitLastRead(t *testing.T, reader *pgx.Conn, cutAt time.Time) {
	t.Helper()
	// The kill takes a moment on a busy machine. Without one, reads go on for good.
	const allowance = 2 * time.Second
	for ; ; time.Sleep(20 * time.Millisecond) {
		since := time.Since(cutAt)
		if read(t, reader) != nil {
			t.Logf("reads ended %s after the cut", since.Round(time.Millisecond))
			return
		}
		if since > quickLease+allowance {
			t.Fatalf("the old primary still answers %s after it was cut off", since)
		}
	}
}

// servesOn fails the test if the session ends within more than a lease.
func servesOn(t *testing.T, reader *pgx.Conn, what string) {
	t.Helper()
	wait.Throughout(t, pastTheLease, "the primary to serve "+what, func() error { return read(t, reader) })
}

func killAgent(m *lab.Member)   { m.Kill(lab.Agent) }
func freezeAgent(m *lab.Member) { m.Signal(lab.Agent, syscall.SIGSTOP) }
func spareAgent(*lab.Member)    {}

// leaveToItsReceiver kills a standby's agent once that no longer takes the WAL in PostgreSQL's place,
// as it does for a moment after a start.
func leaveToItsReceiver(standby *lab.Member) {
	standby.AwaitSQL("SELECT count(*) FROM pg_stat_wal_receiver WHERE status = 'streaming'", "1")
	killAgent(standby)
}

func TestADeposedPrimaryStopsWithinTheLease(t *testing.T) {
	each(t, lab.Options{Members: 3, Settings: quick}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		for _, fault := range []struct {
			name          string
			before, after func(*lab.Member)
		}{
			{"a live agent", spareAgent, spareAgent},
			{"an agent that died first", killAgent, spareAgent},
			{"an agent that dies next", spareAgent, killAgent},
			{"an agent that froze first", freezeAgent, spareAgent},
			{"an agent that freezes next", spareAgent, freezeAgent},
			{"an agent that starts anew", killAgent, func(m *lab.Member) {
				time.Sleep(quickLease * 3 / 4)
				m.Start()
			}},
		} {
			t.Log("with", fault.name)
			reader := connect(t, leader)
			fault.before(leader)
			cutAt := cutOff(c, leader)
			fault.after(leader)
			awaitLastRead(t, reader, cutAt)
			c.AwaitWhole(c.Others(leader)...)
			leader.Restore()
			leader = c.AwaitWhole()
		}
		load.Verify()
	})
}

func TestADeposedPrimaryStopsWithoutItsAgentInEveryKindOfCluster(t *testing.T) {
	t.Parallel()
	for number, kind := range []struct {
		name    string
		options lab.Options
	}{
		{"two members", lab.Options{Members: 2, Settings: quick}},
		{"strict with an arbiter", lab.Options{Members: 3, Arbiter: true, Settings: quick + strict}},
	} {
		t.Run(kind.name, func(t *testing.T) {
			c, leader := onOneVersion(t, uint64(number), kind.options)
			load, reader := c.Load(), connect(t, leader)
			killAgent(leader)
			// The last member is the only one that still replies.
			for _, other := range c.Others(leader)[:len(c.Members)-2] {
				other.Signal("", syscall.SIGSTOP)
			}
			servesOn(t, reader, "without its agent")
			load.AwaitCommits()
			for _, other := range c.Others(leader) {
				other.Thaw()
			}
			awaitLastRead(t, reader, cutOff(c, leader))
			load.Verify()
		})
	}
}

// The pause can end while the old leader is cut off, so it is no reason to go on.
func TestOnlyVotersKeepAPausedPrimaryGoing(t *testing.T) {
	c, leader := onOneVersion(t, 0, lab.Options{Members: 3, Settings: quick})
	voter, bystander := c.Others(leader)[0], c.Others(leader)[1]
	leaveToItsReceiver(bystander)
	awaitOnlyVoter(leader, voter)
	leader.Must(http.MethodPatch, "/config", `{"pause": true}`)
	voter.AwaitReport("the pause", func(r report.Member) bool { return r.Paused })

	reader := connect(t, leader)
	killAgent(leader)
	servesOn(t, reader, "while paused")
	leader.AwaitSQL("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'", "2")
	leader.Deafen(voter.IP)
	cutAt := time.Now()
	voter.Must(http.MethodPatch, "/config", `{"pause": null}`)
	awaitLastRead(t, reader, cutAt)
	voter.AwaitReport("that it leads", func(r report.Member) bool { return r.Role == report.Primary })
}

func TestAPrimaryThatNobodyCanDeposeNeedsNoAgent(t *testing.T) {
	t.Parallel()
	for number, members := range []int{1, 2} {
		t.Run(fmt.Sprint(members, " members"), func(t *testing.T) {
			c, leader := onOneVersion(t, uint64(number), lab.Options{Members: members, Settings: quick})
			load, reader := c.Load(), connect(t, leader)
			for _, standby := range c.Others(leader) {
				standby.PowerOff()
			}
			leader.AwaitSQL("SHOW synchronous_standby_names", "")
			killAgent(leader)
			c.Etcd.Stop()
			servesOn(t, reader, "alone")
			load.Verify()
		})
	}
}

func TestALiveAgentKeepsAPrimaryWithoutStandbysGoing(t *testing.T) {
	c, leader := onOneVersion(t, 1, lab.Options{Members: 2, Settings: quick + strict})
	reader, standby := connect(t, leader), c.Others(leader)[0]
	standby.Signal("postgres", syscall.SIGSTOP)
	c.Etcd.Stop()
	servesOn(t, reader, "on the word of the standby's agent")
	c.Etcd.Restart()
	standby.PowerOff()
	killAgent(leader)
	leader.Start()
	servesOn(t, reader, "on the word of the store")
}

// fillUp takes every connection that the server gives, and returns a function
// that takes any which have come free since.
func fillUp(t *testing.T, uri string) (again func()) {
	again = func() {
		for {
			conn, err := pgconn.Connect(t.Context(), uri)
			if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && refusal.Code == "53300" {
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { conn.Close(context.Background()) })
		}
	}
	again()
	return again
}

func TestAHardenedPrimaryIsNotStoppedForItsAgentsDeath(t *testing.T) {
	const parameters = `postgresql: {parameters: {max_connections: 20, superuser_reserved_connections: 0,
		wal_sender_timeout: 0, wal_receiver_timeout: 0, statement_timeout: 30s, log_statement: all,
		standard_conforming_strings: "off"}}`
	options := lab.Options{Members: 3, Settings: quick + parameters}
	each(t, options, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		standbys := c.Others(leader)
		before := leader.Report()
		reader := connect(t, leader)
		leader.AwaitSQL("SELECT count(*) FROM pg_stat_activity WHERE "+guardSession, "1")

		// Nothing is written, and nothing of Howdah's runs but the supervisors.
		c.Etcd.Stop()
		killAgent(leader)
		for _, standby := range standbys {
			leaveToItsReceiver(standby)
		}
		servesOn(t, reader, "while idle")
		c.Etcd.Restart()
		for _, standby := range standbys {
			standby.Start()
			standby.AwaitReport("that it streams", func(r report.Member) bool { return r.Streaming })
		}

		// To the primary, this is like disks that hang or a wal_receiver_status_interval of an hour.
		for _, standby := range standbys {
			standby.Signal(lab.Receiver, syscall.SIGSTOP)
		}
		servesOn(t, reader, "while no WAL receiver replies")
		for _, standby := range standbys {
			standby.Thaw()
		}

		// The supervisor loses its session, and a client takes its place.
		fillAgain := fillUp(t, leader.URI())
		leader.Signal(lab.Supervisor, syscall.SIGSTOP)
		endGuardSession(t, reader)
		fillAgain()
		leader.Signal(lab.Supervisor, syscall.SIGCONT)
		servesOn(t, reader, "with every connection taken")
		if term := standbys[0].Report().Term; term != before.Term {
			t.Errorf("the term went from %d to %d", before.Term, term)
		}
		if strings.Contains(leader.Log(), "signs (volume, mark)") {
			t.Error("the supervisor's query is in the log")
		}
		awaitLastRead(t, reader, cutOff(c, leader))
	})
}

func endGuardSession(t *testing.T, admin *pgx.Conn) {
	t.Helper()
	var ended bool
	const terminate = "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE " + guardSession
	if err := admin.QueryRow(t.Context(), terminate).Scan(&ended); err != nil || !ended {
		t.Fatalf("the supervisor's session did not end: %v", err)
	}
}

func hasNotice(r report.Member, reason report.NoticeReason) bool {
	return slices.ContainsFunc(r.Notices, func(notice report.Notice) bool { return notice.Reason == reason })
}

func TestASupervisorThatIsShutOutStopsNothingAndSaysSo(t *testing.T) {
	c, leader := onOneVersion(t, 0, lab.Options{Members: 2, Settings: quick})
	leader.AwaitSQL("SELECT count(*) FROM pg_stat_activity WHERE "+guardSession, "1")
	leader.SQL("CREATE ROLE admin SUPERUSER LOGIN PASSWORD 'lab-superuser'")
	leader.User = "admin"
	admin := connect(t, leader)

	leader.SQL("ALTER ROLE postgres RENAME TO former")
	endGuardSession(t, admin)
	leader.AwaitReport("a notice", func(r report.Member) bool { return hasNotice(r, report.SupervisorBlind) })
	freezeAgent(leader)
	servesOn(t, admin, "though the supervisor cannot look")
	leader.Thaw()
	leader.SQL("ALTER ROLE former RENAME TO postgres")
	leader.AwaitReport("no notice", func(r report.Member) bool {
		return r.Role == report.Primary && !hasNotice(r, report.SupervisorBlind)
	})
	killAgent(leader)
	awaitLastRead(t, admin, cutOff(c, leader))
}

func TestAClusterThatWasPausedAsAWholeGoesOn(t *testing.T) {
	c, leader := onOneVersion(t, 1, lab.Options{Members: 2, Settings: quick})
	reader := connect(t, leader)
	leader.AwaitSQL("SELECT count(*) FROM pg_stat_activity WHERE "+guardSession, "1")
	killAgent(leader)
	// The standby is the first to stop and the last to wake, so that it suspects nothing.
	standby := c.Others(leader)[0]
	standby.Signal("", syscall.SIGSTOP)
	leader.Signal(lab.Supervisor, syscall.SIGSTOP)
	leader.Signal("", syscall.SIGSTOP)
	time.Sleep(pastTheLease)
	leader.Thaw()
	standby.Thaw()
	servesOn(t, reader, "after the pause")
}
