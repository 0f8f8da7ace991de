package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// absenceLimit is how long a standby that is away may hold back vacuum.
const absenceLimit = 30 * time.Minute

// slot is a row of pg_replication_slots.
type slot struct {
	Name                          string
	Ours, Active, Lost, HoldsXmin bool
	// Checkpoint is where replay begins from the server's last checkpoint, which lies at CheckpointRecord.
	Restart, Checkpoint, CheckpointRecord ha.LSN
}

func (s slot) ofStorage() bool { return strings.HasPrefix(s.Name, layout.ArchiveSlots) }

func (s slot) ofMirror() bool { return strings.HasPrefix(s.Name, mirror.Slots) }

const slotsQuery = `SELECT slot_name::text,
		slot_type = 'physical' AND starts_with(slot_name, $1),
		active,
		restart_lsn IS NULL OR wal_status = 'lost',
		xmin IS NOT NULL OR catalog_xmin IS NOT NULL,
		coalesce(restart_lsn - '0/0', 0)::int8,
		(redo_lsn - '0/0')::int8,
		(checkpoint_lsn - '0/0')::int8
	FROM pg_replication_slots, pg_control_checkpoint()`

// slotAction is a statement that changes the slot whose name is its first argument.
type slotAction string

const (
	createSlot  slotAction = "SELECT pg_create_physical_replication_slot($1, true)"
	advanceSlot slotAction = "SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)"
	dropSlot    slotAction = "SELECT pg_drop_replication_slot($1)"
)

type slotChange struct {
	action slotAction
	name   string
	// to is where advanceSlot moves the slot.
	to ha.LSN
}

func (c slotChange) apply(ctx context.Context, conn *pgx.Conn) error {
	args := []any{c.name}
	if c.action == advanceSlot {
		args = append(args, c.to.String())
	}
	_, err := conn.Exec(ctx, string(c.action), args...)
	return err
}

// wantedSlots gives every other member a slot here, so that this server has kept their WAL
// if it is promoted, and every storage one too. Each name comes with how far a standby may
// advance that slot.
func (c configuration) wantedSlots() map[string]ha.LSN {
	wanted := map[string]ha.LSN{}
	for name, peer := range c.peers {
		if !peer.Apart {
			wanted[SlotName(name)] = peer.Holds
		}
	}
	if c.archives() {
		for _, storage := range c.state.Backup.Storages {
			// The archiver moves these.
			wanted[layout.ArchiveSlot(storage.Name)] = 0
		}
	}
	return wanted
}

// slotFloor gives the position before which no member's slot may keep WAL, given the WAL's end.
// It is zero where PostgreSQL's own limit is always in force.
func (c configuration) slotFloor(end ha.LSN) ha.LSN {
	limit := ha.LSN(c.slotLimit)
	if !c.keepsUnarchivedWAL() || end < limit {
		return 0
	}
	return end - limit
}

// slotGoal is what the slots of one server should be.
type slotGoal struct {
	// wanted is as wantedSlots gives it, and floor as slotFloor does.
	wanted  map[string]ha.LSN
	floor   ha.LSN
	primary bool
	sites   Sites
}

// slotPlanner decides what is done to Howdah's slots. It does no I/O.
type slotPlanner struct {
	// idleSince is when each slot with an xmin was first seen without its standby.
	idleSince map[string]time.Time
}

// noteIdle keeps idleSince up to date. It comes before each plan.
func (p *slotPlanner) noteIdle(slots []slot, now time.Time) {
	if p.idleSince == nil {
		p.idleSince = map[string]time.Time{}
	}
	for _, slot := range slots {
		_, known := p.idleSince[slot.Name]
		stillIdle := known && !slot.Active && slot.HoldsXmin
		if slot.Ours && !stillIdle {
			p.idleSince[slot.Name] = now
		}
	}
}

// plan leaves alone the slots that others made, and those that are in use. A wanted slot
// that has lost its WAL, keeps too much or holds back vacuum is dropped and made again.
func (p *slotPlanner) plan(slots []slot, goal slotGoal, now time.Time) []slotChange {
	var changes []slotChange
	holdsBackVacuum := func(slot slot) bool {
		abandoned := now.Sub(p.idleSince[slot.Name]) > absenceLimit
		return slot.HoldsXmin && (!goal.primary || abandoned)
	}
	missing := maps.Clone(goal.wanted)
	for _, slot := range slots {
		if !slot.Ours || slot.ofSite() {
			continue
		}
		holds, needed := goal.wanted[slot.Name]
		target := slot.Restart
		if !goal.primary {
			// A demoted leader needs the WAL since the last checkpoint for its rewind.
			target = max(target, min(holds, slot.Checkpoint))
		}
		// A new slot begins at the last checkpoint, so one that is there already has nothing to give up.
		keepsTooMuch := !slot.ofStorage() && target < min(goal.floor, slot.Checkpoint)
		switch {
		case slot.Active:
		case !needed || slot.Lost || keepsTooMuch || holdsBackVacuum(slot):
			changes = append(changes, slotChange{action: dropSlot, name: slot.Name})
			continue
		case target > slot.Restart:
			changes = append(changes, slotChange{action: advanceSlot, name: slot.Name, to: target})
		}
		delete(missing, slot.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		changes = append(changes, slotChange{action: createSlot, name: name})
	}
	return append(changes, planSites(slots, goal, holdsBackVacuum)...)
}

// keepSlots makes every change that it can, even if some fail.
func (s *Server) keepSlots(ctx context.Context, conn *pgx.Conn, view View, planner *slotPlanner) error {
	primary := view.Role == ha.RolePrimary
	config := s.currentConfiguration()
	rows, _ := conn.Query(ctx, slotsQuery, slotPrefix)
	slots, err := pgx.CollectRows(rows, pgx.RowToStructByPos[slot])
	if err != nil {
		return fmt.Errorf("list the slots: %w", err)
	}
	s.mutex.Lock()
	s.retained = weighSlots(slots, view.End.LSN, config.slotLimit)
	s.seen.siteSlots = sitePositions(slots)
	sites := s.sites
	s.mutex.Unlock()

	now := time.Now()
	planner.noteIdle(slots, now)
	goal := slotGoal{
		wanted:  config.wantedSlots(),
		floor:   config.slotFloor(view.End.LSN),
		primary: primary,
		sites:   sites,
	}
	var failures []error
	for _, change := range planner.plan(slots, goal, now) {
		failures = append(failures, change.apply(ctx, conn))
	}
	if config.data.canSyncSlots() && !primary {
		// A former primary's own copy would keep the leader's from being synced here.
		_, err := conn.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
			WHERE failover AND NOT synced AND NOT active`)
		failures = append(failures, err)
	}
	if !config.data.canSyncSlots() && !primary && slices.ContainsFunc(slots, slot.ofMirror) {
		// The same goes for a member that led during an online upgrade, since nobody will read these.
		const dropAll = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
			WHERE starts_with(slot_name, $1)`
		_, err := conn.Exec(ctx, dropAll, mirror.Slots)
		failures = append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("keep the slots: %w", err)
	}
	return nil
}

// retainedWAL is what the slots hold back.
type retainedWAL struct {
	// unarchived is the bytes that each storage's slot holds.
	unarchived map[string]int64
	// limitSlots says that max_slot_wal_keep_size must be in force. PostgreSQL has one limit
	// for all slots, and those of storages must have none. So it is in force only while another
	// slot is past it, and they are far from it. The slot of a member that is away does not wait for that.
	limitSlots bool
	// passed is the position that every slot has reached.
	passed ha.LSN
}

// weighSlots measures each slot against the end of the WAL.
func weighSlots(slots []slot, end ha.LSN, limit int64) retainedWAL {
	unarchived := map[string]int64{}
	var ofStorages, ofOthers int64
	for _, slot := range slots {
		held := max(0, int64(end-slot.Restart))
		switch {
		case slot.Lost:
		case slot.ofStorage():
			unarchived[slot.Name] = held
			ofStorages = max(ofStorages, held)
		default:
			ofOthers = max(ofOthers, held)
		}
	}
	return retainedWAL{
		unarchived: unarchived,
		limitSlots: ofOthers > limit && ofStorages < limit/2,
		passed:     end - ha.LSN(max(ofStorages, ofOthers)),
	}
}

// saveSlots gives the means to put back the slots for storages and other sites, which
// pg_rewind removes. The WAL that they hold comes back with the leader's. One that is past the fork
// would pass over the new history's WAL, and is left out.
func (s *Server) saveSlots(lineage ha.History) (putBack func() error) {
	// This is where ReplicationSlotOnDisk has restart_lsn.
	const restartAt = 96
	paths, _ := filepath.Glob(s.dataFile("pg_replslot/" + layout.ArchiveSlots + "*/state"))
	ofSites, _ := filepath.Glob(s.dataFile("pg_replslot/" + siteSlots + "*/state"))
	paths = append(paths, ofSites...)
	var fork ha.Position
	if len(paths) > 0 {
		held, _ := wal.End(s.DataDir, 0)
		fork = held.Common(lineage)
	}
	saved := map[string][]byte{}
	for _, path := range paths {
		state, err := os.ReadFile(path)
		if err != nil || len(state) <= restartAt+8 {
			continue
		}
		if restart := ha.LSN(binary.NativeEndian.Uint64(state[restartAt:])); restart <= fork.LSN {
			saved[path] = state
		}
	}
	return func() error {
		for path, state := range saved {
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				return err
			}
			if err := os.WriteFile(path, state, 0o600); err != nil {
				return err
			}
		}
		return nil
	}
}
