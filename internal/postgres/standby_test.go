package postgres

import (
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestOnlyAStandbyThatAimsForADeadTimelineIsRestarted(t *testing.T) {
	// The standby's WAL is on timeline 1. The leader's timeline 4 comes from 2, and nothing came of 3.
	task := ha.Task{Timeline: 4, Lineage: ha.History{
		Forks: []ha.Position{{Timeline: 1, LSN: 100}, {Timeline: 2, LSN: 200}},
		End:   ha.Position{Timeline: 4, LSN: 300},
	}}
	for newest, want := range map[ha.Timeline]bool{1: false, 2: false, 3: true, 4: false} {
		if got := headsForDeadEnd(newest, 1, task); got != want {
			t.Errorf("with the history of timeline %d, got %t", newest, got)
		}
	}
}
