//go:build bench

package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// TestSwapOfSites gives the pause of a client that writes to both sites, beside that of a switchover within one.
func TestSwapOfSites(t *testing.T) {
	options := lab.Options{BinDir: pgtest.Newest(t), Members: 2, Production: true, Quiet: true}
	east := lab.Start(t, options)
	options.Settings = fmt.Sprintf(`standby_cluster: {host: "%s,%s"}`, east.Members[0].IP, east.Members[1].IP)
	west := east.Network.NewCluster(options)
	var uris []string
	for _, m := range slices.Concat(east.Members, west.Members) {
		m.Start()
		uris = append(uris, m.URI())
	}
	load := lab.StartLoad(t, uris...)
	open := func(c *lab.Cluster) cli.Target {
		target, err := cli.OpenAgents("", []string{c.Members[0].IP + ":8008"}, cli.AgentAccess{})
		if err != nil {
			t.Fatal(err)
		}
		return target
	}
	var said strings.Builder
	terminal := &cli.Terminal{Out: io.Discard, Err: &said, Yes: true}
	pauseOf := func(change func() error) time.Duration {
		east.AwaitWhole()
		for _, m := range west.Members {
			m.AwaitSQL("SELECT status FROM pg_stat_wal_receiver", "streaming")
		}
		// Let both sites settle after the last change.
		time.Sleep(3 * time.Second)
		load.TakeLongestGap()
		if err := change(); err != nil {
			t.Fatal(&said, err)
		}
		load.Verify()
		return load.TakeLongestGap()
	}
	var switchovers, swaps figures.Samples
	for range *runs {
		switchovers.Add(pauseOf(func() error { return cli.Switchover(t.Context(), open(east), terminal, "") }))
		swaps.Add(pauseOf(func() error { return cli.Swap(t.Context(), open(east), open(west), terminal) }))
		east, west = west, east
	}
	fmt.Printf("A switchover pauses writes for %s, and a swap for %s: %.1f times as long\n",
		switchovers.Summary(), swaps.Summary(), swaps.Median()/switchovers.Median())
}
