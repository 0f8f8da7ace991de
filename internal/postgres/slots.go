package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// absenceLimit is how long a standby that is away may hold back vacuum.
const absenceLimit = 30 * time.Minute

// slot is a row of pg_replication_slots.
type slot struct {
	Name                          string
	Ours, Active, Lost, HoldsXmin bool
	Restart, Checkpoint           ha.LSN
}

// keepSlots gives every other member a slot here, so that this server has kept
// their WAL if it is promoted, and every storage one too. Slots that others made
// are left alone.
func (s *Server) keepSlots(ctx context.Context, conn *pgx.Conn, view View, work *upkeep) error {
	primary := view.Role == ha.RolePrimary
	s.mutex.Lock()
	wanted, logical := map[string]Peer{}, s.seen.major >= 17
	for name, peer := range s.peers {
		wanted[SlotName(name)] = peer
	}
	if s.archives() {
		for _, storage := range s.state.Backup.Storages {
			// The archiver moves these.
			wanted[layout.ArchiveSlot(storage.Name)] = Peer{}
		}
	}
	s.mutex.Unlock()
	rows, _ := conn.Query(ctx, `SELECT slot_name::text, slot_type = 'physical' AND starts_with(slot_name, $1), active, restart_lsn IS NULL OR wal_status = 'lost',
		xmin IS NOT NULL OR catalog_xmin IS NOT NULL, coalesce(restart_lsn - '0/0', 0)::int8, (SELECT (redo_lsn - '0/0')::int8 FROM pg_control_checkpoint())
		FROM pg_replication_slots`, slotPrefix)
	slots, err := pgx.CollectRows(rows, pgx.RowToStructByPos[slot])
	if err != nil {
		return fmt.Errorf("list the slots: %w", err)
	}
	s.weighSlots(slots, view.End.LSN)
	run := func(sql string, args ...any) {
		if _, failure := conn.Exec(ctx, sql, args...); failure != nil {
			err = errors.Join(err, fmt.Errorf("keep the slots: %w", failure))
		}
	}
	missing := maps.Clone(wanted)
	for _, slot := range slots {
		if !slot.Ours {
			continue
		}
		peer, needed := wanted[slot.Name]
		if _, idle := work.idleSince[slot.Name]; slot.Active || !slot.HoldsXmin || !idle {
			work.idleSince[slot.Name] = time.Now()
		}
		// A demoted leader needs the WAL since the last checkpoint for its rewind.
		switch target := min(peer.Holds, slot.Checkpoint); {
		case slot.Active:
		case !needed || slot.Lost || slot.HoldsXmin && (!primary || time.Since(work.idleSince[slot.Name]) > absenceLimit):
			run("SELECT pg_drop_replication_slot($1)", slot.Name)
			continue
		case !primary && target > slot.Restart:
			run("SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)", slot.Name, target.String())
		}
		delete(missing, slot.Name)
	}
	for name := range missing {
		run("SELECT pg_create_physical_replication_slot($1, true)", name)
	}
	if logical && !primary {
		// A former primary's own copy would keep the leader's from being synced here.
		run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE failover AND NOT synced AND NOT active")
	}
	return err
}

// archives reports whether WAL is kept for storages. The caller holds s.mutex.
func (s *Server) archives() bool {
	return len(s.state.Backup.Storages) > 0 && s.posture.Upstream.Name != ha.Source
}

// slotLimit is what a slot may retain. The caller holds s.mutex.
func (s *Server) slotLimit() int64 { return max(64<<20, s.volumeBytes()/4) }

// weighSlots notes what is not archived. PostgreSQL has one limit for all slots,
// and those of storages must have none. So it is in force only while another slot
// is past it, and they are far from it.
func (s *Server) weighSlots(slots []slot, end ha.LSN) {
	unarchived := map[string]int64{}
	var ofStorages, ofOthers int64
	for _, slot := range slots {
		switch held := max(0, int64(end-slot.Restart)); {
		case slot.Lost:
		case strings.HasPrefix(slot.Name, layout.ArchiveSlots):
			unarchived[slot.Name], ofStorages = held, max(ofStorages, held)
		default:
			ofOthers = max(ofOthers, held)
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.seen.unarchived, s.seen.limitSlots = unarchived, ofOthers > s.slotLimit() && ofStorages < s.slotLimit()/2
}

// saveArchiveSlots gives the means to put back the slots that pg_rewind removes.
// The WAL that they hold comes back with the leader's. One that is past the fork
// would pass over the new history's WAL, and is left out.
func (s *Server) saveArchiveSlots(lineage ha.History) (putBack func() error) {
	// This is where ReplicationSlotOnDisk has restart_lsn.
	const restartAt = 96
	paths, _ := filepath.Glob(s.dataFile("pg_replslot/" + layout.ArchiveSlots + "*/state"))
	var fork ha.Position
	if dir, err := wal.Open(s.DataDir); err == nil && len(paths) > 0 {
		held, _ := dir.History(0)
		fork = held.Common(lineage)
	}
	saved := map[string][]byte{}
	for _, path := range paths {
		if state, err := os.ReadFile(path); err == nil && len(state) > restartAt+8 && ha.LSN(binary.NativeEndian.Uint64(state[restartAt:])) <= fork.LSN {
			saved[path] = state
		}
	}
	return func() (err error) {
		for path, state := range saved {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, state, 0o600))
		}
		return err
	}
}
