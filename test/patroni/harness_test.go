//go:build e2e

// Package patroni runs agents beside, and in place of, real Patroni and HAProxy.
package patroni

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	patroniProgram = "/usr/bin/patroni"
	haproxyProgram = "/usr/sbin/haproxy"
	// patient keeps a starved machine from causing elections.
	patient = "ttl: 120, loop_wait: 1, retry_timeout: 30, "
)

func need(t *testing.T, program string) {
	if _, err := os.Stat(program); err != nil {
		t.Skipf("%s is missing: run scripts/install %s", program, filepath.Base(program))
	}
}

func agentProgram() string { return filepath.Join(os.Getenv("HOWDAH_LAB_PROGRAMS"), "agent") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// edit replaces text in a member's file.
func edit(t *testing.T, m *lab.Member, pairs ...string) {
	t.Helper()
	data, err := os.ReadFile(m.File())
	check(t, err)
	text := string(data)
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the file lacks %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	check(t, os.WriteFile(m.File(), []byte(text), 0o644))
}

func put(t *testing.T, m *lab.Member, name, content string) string {
	path := filepath.Join(m.Dir, name)
	check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func startPatroni(m *lab.Member) { m.Spawn(patroniProgram, m.File()) }

// stop ends a manager alone, as a unit with KillMode=process does.
func stop(m *lab.Member, program string) { m.Terminate(program, program) }

// runAgent runs a verb of the agent to its end.
func runAgent(m *lab.Member, verb string) (output string, code int) {
	command := m.Command("timeout", fmt.Sprint(wait.Patience.Seconds()), agentProgram(), verb, m.File())
	data, _ := command.CombinedOutput()
	return string(data), command.ProcessState.ExitCode()
}

type answer struct {
	code int
	body string
}

// call makes a request of a URL, which may hold a login. Its code is 0 if there is no answer.
func call(transport *http.Transport, method, url, body string) answer {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	request.Close = true
	response, err := (&http.Client{Transport: transport, Timeout: wait.Patience}).Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(data)}
}

var plain = &http.Transport{}

func get(m *lab.Member, path string) answer {
	return call(plain, http.MethodGet, "http://"+m.IP+":8008"+path, "")
}

func awaitCode(t *testing.T, m *lab.Member, path string, code int) {
	t.Helper()
	wait.For(t, fmt.Sprint(m.Name, path, " to give ", code), func() error {
		if got := get(m, path); got.code != code {
			return fmt.Errorf("%v", got)
		}
		return nil
	})
}

func awaitText(t *testing.T, what, want string, read func() string) {
	t.Helper()
	wait.For(t, what, func() error {
		if got := read(); !strings.Contains(got, want) {
			return fmt.Errorf("%q lacks %q", got, want)
		}
		return nil
	})
}

// awaitPatroni waits until every member sees the leader, and all others stream from it.
func awaitPatroni(t *testing.T, leader *lab.Member, members []*lab.Member) {
	t.Helper()
	wait.For(t, "Patroni to be whole", func() error {
		for _, m := range members {
			var cluster struct {
				Members []struct{ Name, Role, State string }
			}
			err := json.Unmarshal([]byte(get(m, "/cluster").body), &cluster)
			text := fmt.Sprint(cluster)
			if !strings.Contains(text, leader.Name+" leader running") || !strings.Contains(text, "sync_standby") ||
				strings.Count(text, "running") != len(members) {
				return errors.Join(err, fmt.Errorf("%s sees %s", m.Name, text))
			}
		}
		return nil
	})
	leader.AwaitSQL("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND application_name ~ '^m.$'",
		fmt.Sprint(len(members)-1))
}

// launchPatroni makes the first member the leader.
func launchPatroni(t *testing.T, members []*lab.Member) {
	need(t, patroniProgram)
	startPatroni(members[0])
	awaitCode(t, members[0], "/primary", http.StatusOK)
	for _, m := range members[1:] {
		startPatroni(m)
	}
	awaitPatroni(t, members[0], members)
}

func etcdClient(t *testing.T, c *lab.Cluster) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Etcd.URL}, Logger: zap.NewNop()})
	check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// leaderKey says whether the key is Patroni's lock, which has a lease.
func leaderKey(t *testing.T, client *clientv3.Client) string {
	response, err := client.Get(t.Context(), "/service/lab/leader")
	check(t, err)
	if len(response.Kvs) == 0 {
		return "absent"
	}
	return fmt.Sprintf("%s, leased: %t", response.Kvs[0].Value, response.Kvs[0].Lease != 0)
}

func background(t *testing.T, program string, args ...string) {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = t.Output()
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
}
