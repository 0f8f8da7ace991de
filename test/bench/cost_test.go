//go:build bench

package bench

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/lab"
)

func number(t *testing.T, pattern, text string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in %s", pattern, text)
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

// usage sums the resident memory in MiB, and the seconds of processor time.
func usage(t *testing.T, pids []int) (resident, seconds float64) {
	for _, pid := range pids {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		resident += number(t, `VmRSS:\s+(\d+)`, string(status)) / 1024
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		for _, field := range strings.Fields(string(stat))[13:15] {
			seconds += number(t, `(\d+)`, field) / 100
		}
	}
	return resident, seconds
}

func TestIdleCost(t *testing.T) {
	const window = time.Minute
	for _, s := range systems() {
		t.Run(s.name, func(t *testing.T) {
			c, _ := s.launch(t)
			leader := s.heal(t, c)
			time.Sleep(10 * time.Second)
			pids := slices.Concat(leader.Processes(s.process), leader.Processes(lab.Supervisor))
			_, before := usage(t, pids)
			revision := c.Etcd.Revision()
			time.Sleep(window)
			resident, after := usage(t, pids)
			fmt.Printf("%s, idle leader: %.1f MiB resident, %.2f%% of a core, %d writes to the store in %s\n",
				s.name, resident, 100*(after-before)/window.Seconds(), c.Etcd.Revision()-revision, window)
		})
	}
}

func pgbench(c *lab.Cluster, m *lab.Member, args ...string) *exec.Cmd {
	return exec.Command(c.Options.BinDir+"/pgbench", append(args, m.URI())...)
}

func output(t *testing.T, command *exec.Cmd) string {
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

// TestThroughput compares a cluster with itself while its agents and supervisors
// are frozen, which leaves bare PostgreSQL with the very same settings.
func TestThroughput(t *testing.T) {
	c, _ := howdah.launch(t)
	leader := howdah.heal(t, c)
	output(t, pgbench(c, leader, "-i", "-s", "10"))
	// The machine's speed wanders by far more than is to be measured, so the rounds are
	// short and many, in an order that cancels a steady drift.
	var with, bare, sum, squares float64
	rounds := float64(8 * *runs)
	for range int(rounds) {
		tps := map[syscall.Signal]float64{}
		for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGSTOP, syscall.SIGCONT} {
			for _, m := range c.Members {
				m.Signal(lab.Agent, signal)
				m.Signal(lab.Supervisor, signal)
			}
			// What an agent does on waking is no cost of running one.
			time.Sleep(200 * time.Millisecond)
			tps[signal] += number(t, `tps = ([0-9.]+)`,
				output(t, pgbench(c, leader, "-n", "-c", "8", "-j", "2", "-T", "1"))) / 2
		}
		difference := 100 * (tps[syscall.SIGCONT]/tps[syscall.SIGSTOP] - 1)
		with = with + tps[syscall.SIGCONT]
		bare = bare + tps[syscall.SIGSTOP]
		sum = sum + difference
		squares = squares + difference*difference
	}
	fmt.Printf("pgbench: %.0f transactions a second with Howdah, %.0f bare (%+.1f%%, with a standard error of %.1f)\n",
		with/rounds, bare/rounds, 100*(with/bare-1), math.Sqrt((squares-sum*sum/rounds)/(rounds-1)/rounds))
}

func TestOutagesUnderLoad(t *testing.T) {
	c, _ := howdah.launch(t)
	leader := howdah.heal(t, c)
	output(t, pgbench(c, leader, "-i", "-I", "dtGvp", "-s", "137"))
	fmt.Println("database:", leader.SQL("SELECT pg_size_pretty(pg_database_size('postgres'))"))
	load := c.Load()
	var rows []figures.Row
	for _, f := range []fault{switchover, killed, hostLost} {
		row := figures.Row{Name: f.name}
		for range *runs {
			var clients *exec.Cmd
			row.Howdah.Add(howdah.outage(t, c, load, f, func(leader *lab.Member) {
				clients = pgbench(c, leader, "-c", "8", "-j", "2", "-T", "600", "-n")
				if err := clients.Start(); err != nil {
					t.Fatal(err)
				}
				time.Sleep(3 * time.Second)
			}))
			_ = clients.Process.Kill()
			_ = clients.Wait()
		}
		rows = append(rows, row)
	}
	load.Verify()
	fmt.Print(figures.Table(rows))
}
