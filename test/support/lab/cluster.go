package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/host/standalone"
	"github.com/howdah-pg/howdah/test/support/etcdtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// What the command lines of a member's processes hold.
const (
	Agent      = "agent run"
	Supervisor = "supervisor serve"
	Postmaster = "postgres -D"
	Receiver   = ": walreceiver"
)

// Options describe a cluster.
type Options struct {
	BinDir  string
	Members int
	// Settings are entries of bootstrap.dcs, as in "synchronous_mode: false".
	Settings string
	// Tags are entries of each member's tags, by its number.
	Tags map[int]string
	// Arbiter makes the last of the members an arbiter.
	Arbiter bool
	// Production gives etcd its usual fsync.
	Production bool
	// Quiet turns the agents' debug log off.
	Quiet bool
	// SlowableDisks lets SlowFlushes work on every member. It needs a C compiler.
	SlowableDisks bool
}

// Cluster is etcd and the hosts of its members.
type Cluster struct {
	t       testing.TB
	Options Options
	Network *Network
	Etcd    *etcdtest.Server
	Members []*Member
}

// Member is a host with a configuration file.
type Member struct {
	*Host
	Name, DataDir string
	Arbiter       bool
	// User and Database are those of URI. The user has the superuser's password.
	User, Database string
	cluster        *Cluster
}

// New makes a cluster and starts nothing but etcd.
func New(t testing.TB, options Options) *Cluster { return NewNetwork(t).NewCluster(options) }

// NewCluster is New for one of several clusters that reach each other. Each has its own etcd.
func (n *Network) NewCluster(options Options) *Cluster {
	t := n.t
	c := &Cluster{t: t, Options: options, Network: n}
	c.Etcd = etcdtest.StartWith(t, etcdtest.Options{Host: c.Network.Gateway, Production: options.Production})
	for range options.Members {
		c.Add()
	}
	return c
}

// Start makes a cluster and waits until it is whole.
func Start(t testing.TB, options Options) *Cluster {
	c := New(t, options)
	for _, member := range c.Members {
		member.Start()
	}
	c.AwaitWhole()
	return c
}

// Add makes another member, and does not start it.
func (c *Cluster) Add() *Member {
	number := len(c.Members)
	m := &Member{Host: c.Network.AddHost(), Name: fmt.Sprint("m", number), cluster: c}
	m.DataDir = filepath.Join(m.Dir, "volume", "data")
	m.User, m.Database = "postgres", "postgres"
	c.Members = append(c.Members, m)
	if c.Options.SlowableDisks {
		m.preloadShim()
	}
	tags := c.Options.Tags[number]
	m.Arbiter = c.Options.Arbiter && number == c.Options.Members-1
	if m.Arbiter {
		tags = "arbiter: true"
	}
	file := fmt.Sprintf(`scope: lab
name: %s
restapi: {listen: "%s:8008", connect_address: "%[2]s:8008", allowlist: [%[9]s, %[2]s]}
etcd3: {hosts: "%s"}
bootstrap:
  dcs: {%s}
  initdb: [{encoding: UTF8}, data-checksums]
postgresql:
  listen: "%[2]s:5432"
  connect_address: "%[2]s:5432"
  data_dir: %[5]s
  bin_dir: %s
  authentication:
    superuser: {username: postgres, password: lab-superuser}
    replication: {username: replicator, password: lab-replicator}
  pg_hba: [host replication replicator all scram-sha-256, host all all all scram-sha-256, local all all trust]
  parameters: {unix_socket_directories: %s}
tags: {%s}
`, m.Name, m.IP, strings.TrimPrefix(c.Etcd.URL, "http://"), c.Options.Settings,
		m.DataDir, c.Options.BinDir, m.Dir, tags, c.Network.Gateway)
	if err := os.WriteFile(m.File(), []byte(file), 0o644); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		m.KillAll()
		_ = os.RemoveAll(m.RunDir())
	})
	return m
}

// File is the path of the member's configuration.
func (m *Member) File() string { return filepath.Join(m.Dir, "member.yml") }

// RunDir has the member's sockets.
func (m *Member) RunDir() string { return standalone.RunDir(nobody, m.DataDir) }

// Configure adds a line under postgresql in the member's file.
func (m *Member) Configure(line string) { m.Edit("\npostgresql:\n", "\npostgresql:\n  "+line+"\n") }

// Edit replaces the first occurrence of a text in the member's file.
func (m *Member) Edit(old, new string) {
	file, err := os.ReadFile(m.File())
	if err == nil {
		err = os.WriteFile(m.File(), []byte(strings.Replace(string(file), old, new, 1)), 0o644)
	}
	if err != nil {
		m.t.Fatal(err)
	}
}

// Program gives the path of one of Howdah's.
func Program(name string) string { return filepath.Join(os.Getenv(programsEnv), name) }

// Start starts the agent, unless it runs.
func (m *Member) Start() {
	if len(m.Processes(Agent)) == 0 {
		level := "debug"
		if m.cluster.Options.Quiet {
			level = "info"
		}
		m.Spawn(Program("agent"), "run", m.File(), "--log-level="+level)
	}
}

// Stop sends the agent SIGTERM, and waits until nothing is left.
func (m *Member) Stop() { m.Terminate(Agent, "") }

// Restore ends every fault of the member.
func (m *Member) Restore() {
	m.Thaw()
	m.Heal()
	m.Start()
}

// Wipe kills everything and replaces the volume with an empty one.
func (m *Member) Wipe() {
	m.KillAll()
	if err := os.RemoveAll(filepath.Dir(m.DataDir)); err != nil {
		m.t.Fatal(err)
	}
}

// CutFromStore drops the member's traffic with etcd.
func (m *Member) CutFromStore() {
	address, _ := url.Parse(m.cluster.Etcd.URL)
	port, _ := strconv.Atoi(address.Port())
	m.CutPort(port)
}

// URI logs in as the superuser.
func (m *Member) URI() string {
	return "postgres://" + m.User + ":lab-superuser@" + m.IP + "/" + m.Database + "?sslmode=disable"
}

// Query runs SQL on a connection of its own, and gives the last value as text.
func (m *Member) Query(sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), wait.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, m.URI()+"&connect_timeout=5")
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

// SQL is Query that must succeed.
func (m *Member) SQL(sql string) string {
	m.t.Helper()
	value, err := m.Query(sql)
	if err != nil {
		m.t.Fatalf("%s on %s: %v", sql, m.Name, err)
	}
	return value
}

// AwaitSQL waits until a query gives a value.
func (m *Member) AwaitSQL(sql, want string) {
	m.t.Helper()
	wait.For(m.t, sql+" on "+m.Name, func() error {
		if got, err := m.Query(sql); err != nil || got != want {
			return errors.Join(err, fmt.Errorf("got %q, want %q", got, want))
		}
		return nil
	})
}

// Call makes a request of the member's REST API.
func (m *Member) Call(method, path, body string) (code int, reply string, err error) {
	return m.call(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: wait.Patience}, method,
		path, body)
}

// polls gives up on a member that is cut off or frozen.
var polls = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: time.Second}).DialContext},
	Timeout:   3 * time.Second,
}

func (m *Member) call(client *http.Client, method, path, body string) (code int, reply string, err error) {
	request, err := http.NewRequest(method, "http://"+m.IP+":8008"+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// Must makes a request that must be answered with 200. One that is safe to repeat is
// repeated after a 503, since a machine that stalls outlasts the agent's wait for the store.
func (m *Member) Must(method, path, body string) (reply string) {
	m.t.Helper()
	what := fmt.Sprintf("%s %s on %s", method, path, m.Name)
	wait.For(m.t, what, func() error {
		code, text, err := m.Call(method, path, body)
		if code == http.StatusServiceUnavailable && method != http.MethodPost {
			return fmt.Errorf("%d %s", code, text)
		} else if code != http.StatusOK {
			m.t.Fatalf("%s: %d %s %v", what, code, text, err)
		}
		reply = text
		return nil
	})
	return reply
}

// Report gives the agent's account of itself, which is empty if it is silent.
func (m *Member) Report() report.Member {
	var status struct{ Howdah report.Member }
	_, reply, _ := m.call(polls, http.MethodGet, "/patroni", "")
	_ = json.Unmarshal([]byte(reply), &status)
	return status.Howdah
}

// AwaitReport waits until the member's report passes a check.
func (m *Member) AwaitReport(what string, check func(report.Member) bool) {
	m.t.Helper()
	wait.For(m.t, m.Name+" to report "+what, func() error {
		if got := m.Report(); !check(got) {
			return fmt.Errorf("it reports %+v", got)
		}
		return nil
	})
}

// Whole gives the leader if it commits and all the other members are its voters.
func Whole(members []*Member) (leader *Member, err error) {
	var reports []report.Member
	var leading *report.Leading
	for _, m := range members {
		r := m.Report()
		reports = append(reports, r)
		switch {
		case r.Role == report.Primary && leader == nil:
			leader, leading = m, r.Leading
		case !r.Streaming || r.Role != report.Standby:
			err = errors.Join(err, fmt.Errorf("%s is %q: %s", m.Name, r.Role, r.Message))
		}
		if r.Term != reports[0].Term {
			err = errors.Join(err, errors.New("the terms differ"))
		}
	}
	if leader == nil || !leading.Commits {
		return nil, errors.Join(err, errors.New("no leader commits"))
	}
	voters := 0
	for _, standby := range leading.Standbys {
		if standby.Voter && standby.Streaming {
			voters++
		} else if standby.Voter {
			err = errors.Join(err, fmt.Errorf("%s votes and does not stream", standby.Name))
		}
	}
	if voters != len(members)-1 {
		err = errors.Join(err, fmt.Errorf("there are %d voters", voters))
	}
	return leader, err
}

// AwaitWhole waits until the given members, or else all, are Whole.
func (c *Cluster) AwaitWhole(members ...*Member) (leader *Member) {
	c.t.Helper()
	if len(members) == 0 {
		members = c.Members
	}
	wait.For(c.t, "a whole cluster", func() (err error) {
		leader, err = Whole(members)
		return err
	})
	return leader
}

// Others lists the members but the given ones.
func (c *Cluster) Others(but ...*Member) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return slices.Contains(but, m) })
}

// Standbys lists the members that run PostgreSQL, but for the leader.
func (c *Cluster) Standbys(leader *Member) []*Member {
	return slices.DeleteFunc(c.Others(leader), func(m *Member) bool { return m.Arbiter })
}
