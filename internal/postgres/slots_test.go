package postgres

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestARewindKeepsOnlyTheArchiveSlotsBeforeTheFork(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir)
		server.Exec(t, "postgres",
			"SELECT pg_create_physical_replication_slot('howdah__archive_before', true)", "CREATE TABLE t ()")
		fork := ha.Position{Timeline: 1}
		row := server.Conn(t, "postgres").QueryRow(t.Context(), "SELECT (pg_current_wal_lsn() - '0/0')::int8")
		if err := row.Scan(&fork.LSN); err != nil {
			t.Fatal(err)
		}
		server.Exec(t, "postgres",
			"DROP TABLE t", "CHECKPOINT", "SELECT pg_create_physical_replication_slot('howdah__archive_past', true)")
		server.Stop()
		s := &Server{Config: Config{DataDir: server.DataDir}}
		putBack := s.saveSlots(ha.History{End: fork})
		_ = os.RemoveAll(s.dataFile("pg_replslot"))
		err := putBack()
		slots, _ := filepath.Glob(s.dataFile("pg_replslot/*"))
		if err != nil || len(slots) != 1 || filepath.Base(slots[0]) != "howdah__archive_before" {
			t.Error(slots, err)
		}
	})
}

func TestThePlanForOneSlot(t *testing.T) {
	const name = "howdah_b"
	create := slotChange{action: createSlot, name: name}
	drop := slotChange{action: dropSlot, name: name}
	for title, c := range map[string]struct {
		slot     slot
		unwanted bool
		primary  bool
		floor    ha.LSN
		idleFor  time.Duration
		want     []slotChange
	}{
		"missing":                {want: []slotChange{create}},
		"someone else's":         {unwanted: true},
		"of a member that left":  {slot: slot{Ours: true}, unwanted: true, want: []slotChange{drop}},
		"unwanted, but in use":   {slot: slot{Ours: true, Active: true}, unwanted: true},
		"lost":                   {slot: slot{Ours: true, Lost: true}, want: []slotChange{drop, create}},
		"with an xmin, briefly":  {slot: slot{Ours: true, HoldsXmin: true}, primary: true, idleFor: time.Minute},
		"with an xmin, demoted":  {slot: slot{Ours: true, HoldsXmin: true}, want: []slotChange{drop, create}},
		"behind, on the primary": {slot: slot{Ours: true, Checkpoint: 50}, primary: true},
		"with an xmin, abandoned": {
			slot: slot{Ours: true, HoldsXmin: true}, primary: true, idleFor: time.Hour,
			want: []slotChange{drop, create},
		},
		"behind the checkpoint": {
			slot: slot{Ours: true, Checkpoint: 50},
			want: []slotChange{{action: advanceSlot, name: name, to: 50}},
		},
		"behind its member": {
			slot: slot{Ours: true, Checkpoint: 500},
			want: []slotChange{{action: advanceSlot, name: name, to: 100}},
		},
		"past the limit, on the primary": {
			slot: slot{Ours: true, Restart: 100, Checkpoint: 500}, primary: true, floor: 200,
			want: []slotChange{drop, create},
		},
		"past the limit, as its member is": {
			slot: slot{Ours: true, Restart: 50, Checkpoint: 500}, floor: 200,
			want: []slotChange{drop, create},
		},
		"past the limit, as its member is not": {
			slot: slot{Ours: true, Restart: 50, Checkpoint: 500}, floor: 80,
			want: []slotChange{{action: advanceSlot, name: name, to: 100}},
		},
		"past the limit, but at the checkpoint": {slot: slot{Ours: true, Restart: 50, Checkpoint: 50}, floor: 200},
		"past the limit, but in use":            {slot: slot{Ours: true, Active: true, Checkpoint: 500}, floor: 200},
	} {
		c.slot.Name = name
		slots := []slot{c.slot}
		wanted := map[string]ha.LSN{name: 100}
		if c.unwanted {
			wanted = nil
		}
		var planner slotPlanner
		first := time.Unix(0, 0)
		now := first.Add(c.idleFor)
		planner.noteIdle(slots, first)
		planner.noteIdle(slots, now)
		goal := slotGoal{wanted: wanted, floor: c.floor, primary: c.primary}
		if got := planner.plan(slots, goal, now); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", title, got, c.want)
		}
	}
}

func TestAnAbsentMembersSlotIsDroppedWhileAStorageIsBehind(t *testing.T) {
	member, storage := SlotName("b"), layout.ArchiveSlot("s3")
	slots := []slot{
		{Name: member, Ours: true, Restart: 100, Checkpoint: 900},
		{Name: storage, Ours: true, Restart: 100, Checkpoint: 900},
	}
	config := configuration{slotLimit: 200, peers: map[string]Peer{"b": {}}}
	config.state.Backup.Storages = []desired.Storage{{Name: "s3"}}
	goal := slotGoal{wanted: config.wantedSlots(), floor: config.slotFloor(1000), primary: true}
	var planner slotPlanner
	got := planner.plan(slots, goal, time.Now())
	want := []slotChange{{action: dropSlot, name: member}, {action: createSlot, name: member}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSlotsAreLimitedOnlyWhileThatCannotCostAStorageItsWAL(t *testing.T) {
	const end, limit = 1000, 100
	for _, c := range []struct {
		ofMember, ofStorage ha.LSN
		limited             bool
	}{
		{ofMember: 90, ofStorage: 10, limited: false},
		{ofMember: 110, ofStorage: 10, limited: true},
		{ofMember: 110, ofStorage: 60, limited: false},
	} {
		slots := []slot{
			{Name: SlotName("b"), Restart: end - c.ofMember},
			{Name: layout.ArchiveSlot("s3"), Restart: end - c.ofStorage},
		}
		if got := weighSlots(slots, end, limit); got.limitSlots != c.limited {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
