//go:build bench

package bench

import (
	"fmt"
	"os"
	"testing"

	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// TestArbiter measures the outages of two members with an arbiter, and the most
// memory that the arbiter has held after those and a bulk load.
func TestArbiter(t *testing.T) {
	const limit = 64
	c := lab.Start(t,
		lab.Options{BinDir: pgtest.BinDirs()[0], Members: 3, Arbiter: true, Production: true, Quiet: true})
	load := c.Load()
	var rows []figures.Row
	for _, f := range faults {
		row := figures.Row{Name: f.name}
		for range *runs {
			row.Howdah.Add(howdah.outage(t, c, load, f, func(*lab.Member) {}))
		}
		rows = append(rows, row)
	}
	leader := howdah.heal(t, c)
	output(t, pgbench(c, leader, "-i", "-I", "dtGvp", "-s", "20"))
	output(t, pgbench(c, leader, "-n", "-c", "8", "-j", "2", "-T", "5"))
	load.Verify()

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Members[2].Processes(lab.Agent)[0]))
	if err != nil {
		t.Fatal(err)
	}
	peak := number(t, `VmHWM:\s+(\d+)`, string(status)) / 1024
	fmt.Printf("%sarbiter: at most %.1f MiB resident\n", figures.Table(rows), peak)
	if peak >= limit {
		t.Errorf("that is not under %d MiB", limit)
	}
}
