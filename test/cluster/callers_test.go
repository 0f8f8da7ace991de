package cluster

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestAnAgentsPortWithstandsItsCallers(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: 2, Settings: "failure_timeout: 20s"})
	guarded := map[*lab.Member][]byte{}
	for _, m := range c.Members {
		file, err := os.ReadFile(m.File())
		unguarded := regexp.MustCompile(`, allowlist: \[.*?\]`).ReplaceAll(file, nil)
		if err := errors.Join(err, os.WriteFile(m.File(), unguarded, 0o644)); err != nil {
			t.Fatal(err)
		}
		guarded[m] = file
		m.Start()
	}
	leader := c.AwaitWhole()
	standby := c.Others(leader)[0]

	// Without a guard the members work together, and take no orders.
	target, err := cli.OpenAgents("lab", []string{leader.IP + ":8008"}, cli.AgentAccess{})
	if err == nil {
		err = cli.Pause(t.Context(), target, &cli.Terminal{Out: io.Discard, Err: io.Discard, Timeout: wait.Patience},
			true)
	}
	if !strings.Contains(fmt.Sprint(err), "to allow them, set restapi.authentication") || leader.Report().Paused {
		t.Fatalf("a pause without a guard gives %v", err)
	}
	if err := os.WriteFile(leader.File(), guarded[leader], 0o644); err != nil {
		t.Fatal(err)
	}
	leader.Signal(lab.Agent, syscall.SIGHUP)
	wait.For(t, "the allowlist to count", func() error {
		if code, reply, err := leader.Call(http.MethodPost, "/reload", ""); code != http.StatusAccepted {
			return errors.Join(err, errors.New(reply))
		}
		return nil
	})

	const head = "PATCH /config HTTP/1.1\r\nHost: x\r\nContent-Length: 1000010\r\n\r\n"
	large := `{"note": [` + strings.Repeat("{},", 20_000) + `{}]}`
	leader.Must(http.MethodPatch, "/config", large)
	var unfinished []net.Conn
	for _, start := range []string{
		head + strings.Repeat(" ", 1_000_000),
		head,
		"GET /config HTTP/1.0\r\n\r\n",
		"GET / HTTP/1.1\r\n",
		"\x16", // the first byte of TLS
		"",
	} {
		for range 300 {
			conn, err := net.Dial("tcp", leader.IP+":8008")
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			_, _ = io.WriteString(conn, start) // the agent may have closed it already
			unfinished = append(unfinished, conn)
		}
		leader.Must(http.MethodGet, "/primary", "")
		leader.Must(http.MethodPatch, "/config", large)
		if open, _ := os.ReadDir(agentProc(leader, "fd")); len(open) > 400 {
			t.Fatalf("the agent has %d descriptors", len(open))
		}
	}
	// A member that connects anew gets in too.
	standby.Kill(lab.Agent)
	standby.Start()
	if c.AwaitWhole() != leader {
		t.Error("the leader has changed")
	}
	for _, conn := range unfinished {
		_ = conn.SetDeadline(time.Now().Add(wait.Patience))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("an unfinished request is kept open")
		}
	}
	if peak := peakMiB(t, leader); peak > 200 && os.Getenv("GORACE") == "" {
		t.Errorf("the agent has grown to %d MiB", peak)
	}
}

func agentProc(m *lab.Member, name string) string {
	return fmt.Sprintf("/proc/%d/%s", m.Processes(lab.Agent)[0], name)
}

func peakMiB(t *testing.T, m *lab.Member) int {
	status, err := os.ReadFile(agentProc(m, "status"))
	if err != nil {
		t.Fatal(err)
	}
	kB, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	return kB >> 10
}
