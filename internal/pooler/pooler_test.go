package pooler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/pooler/bouncer"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/etcdtest"
	"github.com/howdah-pg/howdah/test/support/needs"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// login needs every kind of quoting, as a user and as a database.
const login = `It's "a" né; b`

// scene is a real PgBouncer with its sidecar and its parent, before two servers
// whose agents the test plays.
type scene struct {
	t       *testing.T
	config  Config
	state   desired.Pooler
	sidecar *Pooler
	servers [2]*pgtest.Server
	agents  [2]*drain.Hub
	// stop ends the sidecar.
	stop func()
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func newScene(t *testing.T) *scene {
	needs.Server(t)
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	if _, err := exec.LookPath("pgbouncer"); err != nil {
		t.Skip("pgbouncer is missing: scripts/install pgbouncer")
	}
	s := &scene{t: t, config: Config{
		Cluster:    "shop",
		Dir:        pgtest.TempDir(t),
		ListenHost: "127.0.0.1",
		Port:       porttest.Free(t, "127.0.0.1"),
		Log:        logrus.WithField("test", t.Name()),
	}}
	ca, err := pki.NewCA("test", time.Now(), time.Hour)
	s.must(err)
	leaf, err := pki.Issue(ca, pki.Subject{CommonName: "server", Hosts: []string{"127.0.0.1"}}, time.Now(), time.Hour)
	s.must(err)
	pem := filepath.Join(pgtest.TempDir(t), "server.pem")
	s.must(os.WriteFile(pem, []byte(leaf.Cert+leaf.Key), 0o600))
	s.state = desired.Pooler{
		Server:  desired.KeyPair{CA: ca.Cert, Cert: leaf.Cert, Key: leaf.Key},
		Drain:   desired.Drain{Token: "token", Timeout: time.Hour},
		Primary: desired.Pool{Parameters: map[string]string{"default_pool_size": "7", "transaction_timeout": "600"}},
	}
	s.config.Store, err = etcdstore.New(etcdtest.Start(t).Config("/shop/"), s.config.Log)
	s.must(err)
	for i := range s.servers {
		s.servers[i] = pgtest.Start(t, pgtest.Newest(t),
			"ssl=on", "ssl_cert_file="+pem, "ssl_key_file="+pem, fmt.Sprint("cluster_name=", i))
		s.agents[i] = &drain.Hub{Changed: func() {}}
		s.signal(i, 1, drain.Closed)
		api := httptest.NewServer(s.agents[i])
		t.Cleanup(api.Close)
		entry, _ := json.Marshal(report.Address{API: api.Listener.Addr().String(), Postgres: s.address(i)})
		s.must(s.config.Store.Register(t.Context(), fmt.Sprint(i), entry))
		s.execute(i, "CREATE ROLE "+pgtext.Identifier(login)+" LOGIN")
		s.execute(i, "CREATE DATABASE "+pgtext.Identifier(login))
	}
	s.setPassword("first")
	s.record(ha.Record{Term: 1, Leader: ha.Member{Name: "0"}})
	s.signal(0, 1, drain.Open)
	s.start()
	go func() { _ = bouncer.Run(t.Context(), s.config.Dir, s.config.Log) }()
	s.awaitServer("first", 0)
	return s
}

func (s *scene) address(server int) string { return fmt.Sprint("127.0.0.1:", s.servers[server].Port) }

func (s *scene) execute(server int, sql string) {
	conn, err := s.servers[server].Connect(s.t.Context(), "postgres")
	s.must(err)
	defer conn.Close(s.t.Context())
	_, err = conn.Exec(s.t.Context(), sql)
	s.must(err)
}

func (s *scene) setPassword(password string) {
	verifier, err := pgtext.Verifier(password, []byte("sixteen bytes..."))
	s.must(err)
	for i := range s.servers {
		s.execute(i, "ALTER ROLE "+pgtext.Identifier(login)+" PASSWORD '"+verifier+"'")
	}
	s.state.Verifiers = map[string]string{login: verifier}
}

func (s *scene) start() {
	var err error
	s.sidecar, err = New(s.config, s.state)
	s.must(err)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.sidecar.Run(ctx) })
	s.stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(s.stop)
}

func (s *scene) record(record ha.Record) {
	record.Format = ha.RecordFormat
	value, _ := json.Marshal(record)
	old, err := s.config.Store.Get(s.t.Context(), store.Record)
	s.must(err)
	_, err = s.config.Store.Swap(s.t.Context(), store.Record, old.Version, value)
	s.must(err)
}

func (s *scene) signal(server int, term ha.Term, state drain.State) {
	s.agents[server].Tell("token", drain.Signal{Term: term, State: state, Postgres: s.address(server)})
}

func (s *scene) connect(password string) (*pgx.Conn, error) {
	return pgx.Connect(s.t.Context(), pgtext.Conninfo(map[string]string{
		"host": "127.0.0.1", "port": fmt.Sprint(s.config.Port), "user": login, "dbname": login, "password": password,
		"sslmode": "verify-full", "sslrootcert": filepath.Join(s.config.Dir, "ca.pem"),
		"default_query_exec_mode": "exec",
	}))
}

// serverOf says which server a session's next transaction reaches, over TLS.
func (s *scene) serverOf(conn *pgx.Conn) (server int, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), wait.Patience)
	defer cancel()
	const query = "SELECT current_setting('cluster_name')::int FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl"
	err = conn.QueryRow(ctx, query).Scan(&server)
	return server, err
}

// drained fails until the poolers have drained for the first server's agent.
func (s *scene) drained() error {
	if !s.agents[0].Drained() {
		return errors.New("not yet")
	}
	return nil
}

func (s *scene) awaitServer(password string, want int) (conn *pgx.Conn) {
	s.t.Helper()
	wait.For(s.t, "the server", func() (err error) {
		conn, err = s.connect(password)
		if err != nil {
			return err
		}
		if got, err := s.serverOf(conn); err != nil || got != want {
			conn.Close(s.t.Context())
			return errors.Join(fmt.Errorf("it is %d", got), err)
		}
		return nil
	})
	return conn
}

func (s *scene) awaitMetric(line string) {
	s.t.Helper()
	wait.For(s.t, line, func() error {
		page := httptest.NewRecorder()
		s.sidecar.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if !strings.Contains(page.Body.String(), line+"\n") {
			return errors.New(page.Body.String())
		}
		return nil
	})
}

func (s *scene) begin(password string, server int) *pgx.Conn {
	conn := s.awaitServer(password, server)
	_, err := conn.Exec(s.t.Context(), "BEGIN")
	s.must(err)
	return conn
}

func TestPgBouncerFollowsTheLeader(t *testing.T) {
	s := newScene(t)
	const paused = `howdah_pooler_holding{postgresql="shop"} 1`
	const waiting = `howdah_pooler_waiting_clients` +
		`{database="It's \"a\" né; b",postgresql="shop",user="It's \"a\" né; b"} 1`

	t.Log("a switchover waits for a running transaction, and holds a new one")
	running, idle := s.begin("first", 0), s.awaitServer("first", 0)
	s.signal(0, 1, drain.Draining)
	s.awaitMetric(paused)
	held := make(chan string)
	go func() { held <- fmt.Sprint(s.serverOf(idle)) }()
	s.awaitMetric(waiting)
	if s.agents[0].Drained() {
		t.Error("the pooler says that it has drained")
	}
	_, err := running.Exec(t.Context(), "COMMIT")
	s.must(err)
	wait.For(t, "the drain", s.drained)
	s.record(ha.Record{Term: 2, Leader: ha.Member{Name: "1"}})
	s.signal(1, 2, drain.Open)
	if got := <-held; got != "1 <nil>" {
		t.Fatalf("the client that was held got %s", got)
	}

	t.Log("a failover drops a connection to a leader that says nothing")
	running = s.begin("first", 1)
	s.record(ha.Record{Term: 3, LastLeader: ha.Member{Name: "1"}, Cause: ha.CauseLeaderLost})
	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	defer cancel()
	if _, err := running.Exec(ctx, "SELECT pg_sleep(3600)"); err == nil || ctx.Err() != nil {
		t.Fatalf("the transaction ended with %v", err)
	}
	s.awaitMetric(paused)
	go func() {
		conn, err := s.connect("first")
		if err == nil {
			_, err = s.serverOf(conn)
		}
		held <- fmt.Sprint(err)
	}()
	s.awaitMetric(waiting)
	s.record(ha.Record{Term: 3, Leader: ha.Member{Name: "0"}})
	s.signal(0, 3, drain.Open)
	if got := <-held; got != "<nil>" {
		t.Fatalf("the client that came during the election got %s", got)
	}
	idle = s.awaitServer("first", 0)

	t.Log("a sidecar that dies leaves no pause, and holds no leader up")
	running = s.begin("first", 0)
	s.signal(0, 3, drain.Draining)
	s.awaitMetric(paused)
	s.stop()
	_, err = s.serverOf(idle)
	s.must(err)
	wait.For(t, "the leader to go on", s.drained)
	s.signal(0, 3, drain.Open)
	s.start()

	t.Log("a new password and new settings take effect")
	s.setPassword("second")
	s.sidecar.SetDesired(s.state)
	s.awaitServer("second", 0)
	if _, err := s.connect("first"); err == nil {
		t.Error("the old password works")
	}
	_, err = running.Exec(t.Context(), "COMMIT")
	s.must(err)
	s.must(s.config.withConsole(t.Context(), func(ctx context.Context, c console) error {
		databases, err := c.do(ctx, "SHOW DATABASES")
		if got := fmt.Sprint(databases); !strings.Contains(got, "pool_size:7") {
			t.Errorf("the databases are %s", got)
		}
		return err
	}))
}

func TestOnlySettingsThatAReloadAppliesAreAccepted(t *testing.T) {
	s := newScene(t)
	accepted := 0
	s.must(s.config.withConsole(t.Context(), func(ctx context.Context, c console) error {
		settings, err := c.do(ctx, "SHOW CONFIG")
		for _, setting := range settings {
			pool := v1.Pool{Parameters: v1.Parameters{setting["key"]: "1"}}
			resource := v1.Postgresql{Spec: v1.PostgresqlSpec{Pooler: &v1.Pooler{Pool: pool}}}
			resource.Default()
			if strings.Contains(fmt.Sprint(resource.Validate()), "spec.pooler.parameters") {
				continue
			}
			accepted++
			if setting["changeable"] != "yes" {
				t.Errorf("%s takes a restart", setting["key"])
			}
		}
		return err
	}))
	if accepted == 0 {
		t.Error("no setting is accepted")
	}
}
