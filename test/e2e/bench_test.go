//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/figures"
)

// BenchmarkOutages measures the longest gap between commits through the Service.
func BenchmarkOutages(b *testing.B) {
	const runs = 5
	s := newShop(b, "")
	load, rows := s.load(), []figures.Row{{Name: "Primary's pod deleted"}, {Name: "Primary's node lost"}}
	for i, fault := range []func(pod string) (restore func()){
		func(pod string) func() { s.kubectl("delete", "pod", pod, "--wait=false"); return func() {} },
		func(pod string) func() { return killNode(b, s.nodeOf(pod)) },
	} {
		for range runs {
			before := s.awaitRunning()
			time.Sleep(5 * time.Second)
			timeline := load.Timeline()
			load.TakeLongestGap()
			restore := fault(before.Leader)
			for load.Timeline() == timeline {
				load.AwaitCommits()
			}
			load.AwaitCommits()
			rows[i].Howdah.Add(load.TakeLongestGap())
			restore()
			s.await("the next term", func(status v1.PostgresqlStatus) bool { return status.Term > before.Term })
		}
	}
	load.Verify()
	fmt.Print(figures.Table(rows))
}
