//go:build e2e

package patroni

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// backends are health checks as people write them. Each says which of the
// leader, the plain standby and the standby that is tagged out must be up.
var backends = []struct{ name, check, up string }{
	{"bare", "option httpchk", "leader"},
	{"head", "option httpchk HEAD /primary", "leader"},
	{"master", "option httpchk OPTIONS /master", "leader"},
	{"glued", "option httpchk OPTIONS/master", "leader"},
	{"hostless", "option httpchk\n  http-check send meth GET uri /leader ver HTTP/1.1", "leader"},
	{"body", "option httpchk GET /patroni\n  http-check expect rstring role.:.?.primary", "leader"},
	{"replicas", "option httpchk HEAD /replica?lag=100MB", "standby"},
	{"sync", "option httpchk OPTIONS /sync", "standby"},
	{"readers", "option httpchk GET /read-only", "leader standby"},
	{"zone", "option httpchk GET /health?tag_zone=far", "tagged"},
}

func TestHAProxyFollowsFailover(t *testing.T) {
	t.Parallel()
	need(t, haproxyProgram)
	c := lab.New(t, lab.Options{
		BinDir: pgtest.Newest(t), Members: 3, Settings: "synchronous_mode: true",
		Tags: map[int]string{2: "noloadbalance: yes, nosync: yes, nofailover: yes, zone: far"},
	})
	for _, m := range c.Members {
		script := put(t, m, "call back", `echo "$@" >>calls`)
		edit(t, m, "etcd3:", "etcd:", "directories: "+m.Dir, "directories: .", "  bin_dir:",
			fmt.Sprintf("  callbacks: {on_start: &c sh '%s', on_stop: *c, on_role_change: *c}\n  bin_dir:", script))
		m.Start()
	}
	calls := func(m *lab.Member) func() string {
		return func() string {
			data, _ := os.ReadFile(filepath.Join(m.Dir, "calls"))
			return string(data)
		}
	}
	tagged, etcd := c.Members[2], etcdClient(t, c)
	leader := c.AwaitWhole(c.Members[:2]...)
	standby := c.Others(leader, tagged)[0]

	config := fmt.Sprintf("global\n  maxconn 200\ndefaults\n  mode tcp\n  timeout connect 4s\n  timeout client 30m\n"+
		"  timeout server 30m\n  timeout check 2s\n"+
		"listen stats\n  mode http\n  bind %s:7000\n  stats enable\n  stats uri /\n",
		c.Network.Gateway)
	for i, backend := range backends {
		config += fmt.Sprintf(
			"listen %s\n  bind %s:%d\n  %s\n  default-server inter 500ms fall 2 rise 1 on-marked-down "+
				"shutdown-sessions\n",
			backend.name,
			c.Network.Gateway,
			5000+i,
			backend.check,
		)
		for _, m := range c.Members {
			config += fmt.Sprintf("  server %s %s:5432 check port 8008\n", m.Name, m.IP)
		}
	}
	background(t, haproxyProgram, "-q", "-db", "-f", put(t, leader, "haproxy.cfg", config))
	awaitRoutes := func(roles map[string]string) {
		t.Helper()
		wait.For(t, fmt.Sprint("HAProxy to route by ", roles), func() error {
			reader := csv.NewReader(
				strings.NewReader(call(plain, http.MethodGet, "http://"+c.Network.Gateway+":7000/;csv", "").body),
			)
			rows, err := reader.ReadAll()
			status := map[string]string{}
			for _, row := range rows {
				if len(row) > 17 {
					status[row[0]+" "+row[1]] = row[17]
				}
			}
			for _, backend := range backends {
				for _, m := range c.Members {
					want := map[bool]string{
						true:  "UP",
						false: "DOWN",
					}[roles[m.Name] != "" && strings.Contains(backend.up, roles[m.Name])]
					if got := status[backend.name+" "+m.Name]; got != want {
						return fmt.Errorf("%s is %q in %s (%w)", m.Name, got, backend.name, err)
					}
				}
			}
			return nil
		})
	}
	awaitRoutes(map[string]string{leader.Name: "leader", standby.Name: "standby", tagged.Name: "tagged"})
	awaitText(t, "the leader key", leader.Name, func() string { return leaderKey(t, etcd) })
	awaitText(t, "a callback", "on_start replica lab\n", calls(standby))
	load := lab.StartLoad(t, strings.Replace(leader.URI(), leader.IP, c.Network.Gateway+":5000", 1))

	leader.PowerOff()
	awaitRoutes(map[string]string{standby.Name: "leader", tagged.Name: "tagged"})
	load.Verify()
	awaitText(t, "the leader key", standby.Name, func() string { return leaderKey(t, etcd) })
	awaitText(t, "a callback", "on_role_change primary lab\n", calls(standby))

	leader.Restore()
	awaitRoutes(map[string]string{standby.Name: "leader", leader.Name: "standby", tagged.Name: "tagged"})
	standby.Stop()
	awaitRoutes(map[string]string{leader.Name: "leader", tagged.Name: "tagged"})
	load.Verify()
	if got := calls(standby)(); !strings.Contains(got, "on_stop primary lab\n") {
		t.Errorf("the callbacks were %q", got)
	}
}
