package archive

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const day = 24 * time.Hour

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// daily has one backup on each of the given days, and WAL until the day after.
func daily(id, system string, days ...int) Catalog {
	c := Catalog{ID: id}
	for _, d := range days {
		end := ha.Position{Timeline: 1, LSN: ha.LSN(d) * 100}
		c.Backups = append(c.Backups, Backup{
			ID: fmt.Sprint(d), Archive: id, SystemID: system, SegmentSize: 100,
			Ended: epoch.Add(time.Duration(d) * day), End: end,
		})
		c.Mark.End = ha.Position{Timeline: 1, LSN: end.LSN + 99}
		c.Mark.Time = epoch.Add(time.Duration(d+1) * day)
	}
	return c
}

func TestRetentionKeepsWhatAnyRuleAsksFor(t *testing.T) {
	catalogs, now := []Catalog{daily("a-0", "", 1, 2, 3), daily("a-1", "", 4, 5, 6)}, epoch.Add(6*day+time.Hour)
	for retention, want := range map[Retention]string{
		{}:                           "1",
		{Count: 1}:                   "6",
		{Count: 4}:                   "3",
		{Count: 40}:                  "1",
		{Age: time.Second}:           "6",
		{Age: 2 * time.Hour}:         "5",
		{Age: 2 * day}:               "4",
		{Age: 2 * day, Count: 1}:     "4",
		{Age: time.Second, Count: 2}: "5",
		{Count: 1, Verified: "2"}:    "2",
		{Count: 3, Verified: "6"}:    "4",
	} {
		if oldest, _ := retention.Oldest(catalogs, now); oldest.ID != want {
			t.Errorf("%+v keeps from %s, want %s", retention, oldest.ID, want)
		}
	}
	catalogs[1].Mark.End.LSN = 599
	if oldest, _ := (Retention{Count: 1}).Oldest(catalogs, now); oldest.ID != "5" {
		t.Errorf("while the newest is not archived, the oldest is %s", oldest.ID)
	}
	// A failover abandons the branch of the newest.
	catalogs[1].Mark.Forks = []ha.Position{{Timeline: 1, LSN: 550}}
	catalogs[1].Mark.End = ha.Position{Timeline: 3, LSN: 700}
	if oldest, _ := (Retention{Count: 1}).Oldest(catalogs, now); oldest.ID != "5" {
		t.Errorf("the only one kept is %s", oldest.ID)
	}
}

func TestChooseNeverGuessesBetweenClusters(t *testing.T) {
	first, second := daily("a-0", "one", 1, 2), daily("a-1", "one", 5)
	for at, want := range map[time.Duration]string{day: "1", 2*day + 1: "2", 4 * day: "", 5 * day: "5", 7 * day: ""} {
		plan, err := Choose([]Catalog{first, second}, desired.Target{Time: epoch.Add(at)})
		if (err == nil) != (want != "") || plan.Backup.ID != want {
			t.Errorf("at %s: got %s, %v", at, plan.Backup.ID, err)
		}
	}
	unfinished := daily("a-1", "one", 5)
	unfinished.Backups = nil
	for name, other := range map[string]Catalog{
		"another cluster":           daily("b-0", "other", 9),
		"a copy that ran beside it": daily("b-0", "one", 2),
		"no backup yet":             unfinished,
	} {
		_, err := Choose([]Catalog{first, other}, desired.Target{})
		if !strings.Contains(fmt.Sprint(err), "target.archive") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if plan, err := Choose([]Catalog{first, daily("b-0", "one", 9)}, desired.Target{}); plan.Backup.ID != "9" {
		t.Errorf("a successor gave %v", err)
	}
}

func TestRetentionKeepsTheUndoOfARestoreForADay(t *testing.T) {
	catalogs := []Catalog{daily("a-0", "", 1, 2, 3), daily("a-1", "", 4, 5)}
	catalogs[0].Mark.Sealed = true
	for since, want := range map[time.Duration]string{23 * time.Hour: "3", 25 * time.Hour: "5"} {
		if oldest, _ := (Retention{Count: 1}).Oldest(catalogs, catalogs[0].Mark.Time.Add(since)); oldest.ID != want {
			t.Errorf("%s after the restore, backups are kept from %s, want %s", since, oldest.ID, want)
		}
	}
}
