//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

var steadyFor = flag.Duration("steady", 10*time.Minute, "how long TestSteady lasts")

// TestSteady puts one cluster under all the strains at once.
func TestSteady(t *testing.T) {
	c, _ := howdah.launch(t)
	load, leader := c.Load(), howdah.heal(t, c)
	term := leader.Report().Term
	for range runtime.NumCPU() {
		burner := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
		if err := burner.Start(); err != nil {
			t.Fatal(err)
		}
	}
	for _, m := range c.Members {
		m.LosePackets(1)
	}
	var hogs []*pgx.Conn
	freezes := 0
	for end := time.Now().Add(*steadyFor); time.Now().Before(end); freezes++ {
		// As the superuser, these take the reserved connections too.
		for {
			conn, err := pgx.Connect(t.Context(), leader.URI())
			if err != nil {
				break
			}
			hogs = append(hogs, conn)
		}
		leader.Signal([]string{"", "postgres"}[freezes%2], syscall.SIGSTOP)
		time.Sleep(time.Second)
		leader.Thaw()
		time.Sleep(4 * time.Second)
	}
	for _, conn := range hogs {
		conn.Close(t.Context())
	}
	elections := howdah.heal(t, c).Report().Term - term
	load.Verify()
	fmt.Printf(
		"%s with every core saturated, connections exhausted, 1%% packet loss and %d freezes of 1 s: %d elections\n",
		*steadyFor,
		freezes,
		elections,
	)
	if elections > 0 {
		t.Error("there was an election")
	}
}
