package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/host/standalone"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/etcdtest"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// cluster is real agents on loopback, which the test tells what the operator would.
type cluster struct {
	t       *testing.T
	state   desired.State
	members []*member
}

type member struct {
	t     *testing.T
	file  patroni.File
	log   string
	agent *exec.Cmd
	input io.WriteCloser
}

// volumeStorage gives a storage in a new directory.
func volumeStorage(t *testing.T, name string) desired.Storage {
	return desired.Storage{Name: name, Dir: t.TempDir(), Root: "default/shop"}
}

// newCluster starts no member.
func newCluster(t *testing.T, size int, storages ...desired.Storage) *cluster {
	binDir, etcd := pgtest.Newest(t), etcdtest.Start(t)
	authority, _ := pki.NewCA("peers", time.Now(), time.Hour)
	pair, _ := pki.Issue(authority, pki.Subject{Hosts: []string{desired.PeerName}}, time.Now(), time.Hour)
	c := &cluster{t: t, state: desired.State{
		Mode: ha.ModeQuorum, Acks: 1,
		FailureTimeout: desired.DefaultFailureTimeout, LeaseDuration: desired.DefaultLeaseDuration,
		Version: pgtest.Major(t, binDir), Initdb: []string{"--encoding=UTF8", "--locale=C"},
		Parameters: map[string]string{"shared_buffers": "16MB"},
		HBA:        []string{"host all,replication all 127.0.0.1/32 trust"},
		Superuser:  pgtest.Superuser, Replication: desired.Login{Name: "replicator", Password: "secret"},
		Internal: desired.KeyPair{CA: authority.Cert, Cert: pair.Cert, Key: pair.Key},
		Backup:   desired.Backup{Storages: storages},
	}}
	freeAddress := func() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(porttest.Free(t, "127.0.0.1"))) }
	for i := range size {
		dir, address := pgtest.TempDir(t), report.Address{API: freeAddress(), Postgres: freeAddress()}
		m := &member{t: t, log: filepath.Join(dir, "log"), file: patroni.File{
			Scope: "shop", Name: fmt.Sprint("shop-", i), DataDir: filepath.Join(dir, "data"), BinDir: binDir,
			Address: address, APIListen: address.API, PostgresListen: address.Postgres,
			Etcd: desired.Etcd{Endpoints: []string{etcd.URL}, Prefix: "/shop/"},
		}}
		t.Cleanup(m.remove)
		c.members = append(c.members, m)
		c.state.Members = append(c.state.Members, desired.Member{Name: m.file.Name})
	}
	return c
}

// start starts the members that do not run.
func (c *cluster) start() {
	for _, m := range c.members {
		if m.agent == nil {
			m.start()
		}
	}
	c.tell()
}

// tell passes the state on to the members that run.
func (c *cluster) tell() {
	c.t.Helper()
	for _, m := range c.members {
		if m.agent == nil {
			continue
		}
		if err := json.NewEncoder(m.input).Encode(standalone.Orders{File: m.file, State: c.state}); err != nil {
			c.t.Fatal(err)
		}
	}
}

func (m *member) start() {
	log, err := os.OpenFile(m.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		m.t.Fatal(err)
	}
	defer log.Close()
	m.agent = exec.Command(pgtest.Program("agent"), "child")
	m.agent.Stderr = log
	m.input, err = m.agent.StdinPipe()
	if err != nil {
		m.t.Fatal(err)
	}
	if err := m.agent.Start(); err != nil {
		m.t.Fatal(err)
	}
}

// kill ends the agent and PostgreSQL with no warning.
func (m *member) kill() {
	if m.agent != nil {
		_ = m.agent.Process.Kill()
		_ = m.agent.Wait()
		m.agent = nil
	}
	// The supervisor outlives its agent, and takes what it has started with it.
	_ = supervisor.Client{RunDir: m.runDir(), DataDir: m.file.DataDir}.Exit(context.Background())
}

func (m *member) runDir() string { return standalone.RunDir(os.Geteuid(), m.file.DataDir) }

func (m *member) remove() {
	m.kill()
	_ = os.RemoveAll(m.runDir())
	if log, _ := os.ReadFile(m.log); m.t.Failed() {
		m.t.Logf("the log of %s ends:\n%s", m.file.Name, log[max(0, len(log)-8000):])
	}
}

// report is empty if the agent does not answer.
func (m *member) report() report.Member {
	var status struct{ Howdah report.Member }
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	if response, err := client.Get("http://" + m.file.Address.API + "/patroni"); err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&status)
	}
	return status.Howdah
}

func (m *member) await(what string, check func(report.Member) bool) (r report.Member) {
	m.t.Helper()
	wait.For(m.t, m.file.Name+" to report "+what, func() error {
		r = m.report()
		if !check(r) {
			return fmt.Errorf("it reports %+v", r)
		}
		return nil
	})
	return r
}

func (m *member) port() int { return int(netip.MustParseAddrPort(m.file.Address.Postgres).Port()) }

func (m *member) uri() string {
	return "postgres://postgres@" + m.file.Address.Postgres + "/postgres?sslmode=disable"
}

func (m *member) sql(sql string) {
	m.t.Helper()
	conn, err := pgx.Connect(m.t.Context(), m.uri())
	if err == nil {
		defer conn.Close(m.t.Context())
		_, err = conn.Exec(m.t.Context(), sql)
	}
	if err != nil {
		m.t.Fatal(err)
	}
}

func (c *cluster) running() []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.agent == nil })
}

// awaitWhole gives the leader, once all the other members that run are its streaming voters.
func (c *cluster) awaitWhole() (leader *member) {
	c.t.Helper()
	wait.For(c.t, "a whole cluster", func() (err error) {
		for _, leader = range c.running() {
			r := leader.report()
			err = errors.Join(err, fmt.Errorf("%s is %s: %s", leader.file.Name, r.Role, r.Message))
			if r.Role != report.Primary || !r.Leading.Commits {
				continue
			}
			lagging := func(s report.Replica) bool { return !s.Voter || !s.Streaming }
			if len(slices.DeleteFunc(r.Leading.Standbys, lagging)) == len(c.running())-1 {
				return nil
			}
		}
		return err
	})
	return leader
}

// other gives a member that runs, and is not the given one.
func (c *cluster) other(than *member) *member {
	running := c.running()
	return running[slices.IndexFunc(running, func(m *member) bool { return m != than })]
}

// backUp has the leader take a backup into the first storage.
func (c *cluster) backUp() report.Backup {
	c.t.Helper()
	leader, id := c.awaitWhole(), time.Now().String()
	storage := c.state.Backup.Storages[0].Name
	c.state.Orders.Backup = desired.BackupOrder{ID: id, Member: leader.file.Name, Storage: storage}
	c.tell()
	work := leader.await("a backup", func(r report.Member) bool { return r.Backup.Ended(id) }).Backup
	if work.Failure != "" {
		c.t.Fatal(work.Failure)
	}
	c.state.Orders.Backup, c.state.Orders.Finished = desired.BackupOrder{}, id
	c.tell()
	return *work.Backup
}

// awaitNotice waits until some member has a notice of that reason with the text in it.
func (c *cluster) awaitNotice(reason report.NoticeReason, text string) {
	c.t.Helper()
	wait.For(c.t, fmt.Sprintf("a notice %s that says %q", reason, text), func() error {
		var all []report.Notice
		for _, m := range c.running() {
			all = append(all, m.report().Notices...)
		}
		says := func(n report.Notice) bool {
			return n.Reason == reason && n.Warning && strings.Contains(n.Message, text)
		}
		if !slices.ContainsFunc(all, says) {
			return fmt.Errorf("the notices are %+v", all)
		}
		return nil
	})
}

func hasNotice(reasons ...report.NoticeReason) func(report.Member) bool {
	return func(r report.Member) bool {
		return slices.ContainsFunc(r.Notices, func(n report.Notice) bool { return slices.Contains(reasons, n.Reason) })
	}
}

func (c *cluster) awaitNoNotice(reasons ...report.NoticeReason) {
	c.t.Helper()
	for _, m := range c.running() {
		m.await("no such notice", func(r report.Member) bool { return r.Name != "" && !hasNotice(reasons...)(r) })
	}
}
