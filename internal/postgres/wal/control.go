// Package wal reads a data directory's control file and write-ahead log.
//
// An election needs the end of the last complete record. A server cannot tell
// that before it has replayed everything, and a stopped one cannot tell at all.
package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

var (
	order      = binary.NativeEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// checksumOffsets maps the control file's versions to where their checksums are:
// 1300 is that of PostgreSQL 15 and 16.
var checksumOffsets = map[uint32]int{1300: 288, 1700: 288, 1800: 292}

// Control is the part of global/pg_control that Howdah uses.
type Control struct {
	SystemID string
	Shutdown ha.Shutdown
	// ShuttingDown says that a primary has begun its shutdown checkpoint.
	ShuttingDown bool
	// InBackup says that a copy has begun to replay, and has not yet got to the end of its backup.
	InBackup bool
	// Checkpoint is the start of the last checkpoint record.
	Checkpoint ha.Position
	// CheckpointTime is when that checkpoint began.
	CheckpointTime time.Time
	// NextXID is the first transaction id that had not been given out then.
	NextXID uint64
	// Redo is where replay starts from it.
	Redo ha.LSN
	// Consistent is how far a standby must replay before it may open.
	Consistent ha.Position
	// Limits are the primary's settings that a standby may not be below.
	Limits map[string]int

	SegmentSize, pageSize ha.LSN
	// BlockSize is that of a relation's pages, and SegmentBlocks the number of those in each of its files.
	BlockSize, SegmentBlocks uint32
	Checksums                bool
	catalogVersion           uint32
}

// TablespaceDir names the directory that a server of this major version makes in a tablespace.
func (c Control) TablespaceDir(major int) string {
	return fmt.Sprintf("PG_%d_%d", major, c.catalogVersion)
}

// ReadControl reads and verifies the control file.
func ReadControl(dataDir string) (Control, error) {
	control, _, err := readControl(dataDir)
	return control, err
}

// ReadControlFile gives its bytes, once they have been verified.
func ReadControlFile(dataDir string) ([]byte, error) {
	_, data, err := readControl(dataDir)
	return data, err
}

func readControl(dataDir string) (control Control, data []byte, err error) {
	// A running server overwrites the file in place, so a read can be torn.
	for range 3 {
		data, err = os.ReadFile(filepath.Join(dataDir, "global", "pg_control"))
		if err != nil {
			break
		}
		control, err = parseControl(data)
		if err == nil {
			break
		}
	}
	return control, data, err
}

func parseControl(data []byte) (Control, error) {
	if len(data) < 512 {
		return Control{}, errors.New("pg_control is too short")
	}
	// The numbers below are offsets in ControlFileData, which pg_control.h declares.
	u32 := func(at int) uint32 { return order.Uint32(data[at:]) }
	position := func(lsn, timeline int) ha.Position {
		return ha.Position{Timeline: ha.Timeline(u32(timeline)), LSN: ha.LSN(order.Uint64(data[lsn:]))}
	}
	end, known := checksumOffsets[u32(8)]
	if !known {
		return Control{}, fmt.Errorf("pg_control has version %d, which is not that of PostgreSQL 15 to 18", u32(8))
	}
	if crc32.Checksum(data[:end], castagnoli) != u32(end) {
		return Control{}, errors.New("pg_control has a wrong checksum")
	}
	return Control{
		SystemID:       strconv.FormatUint(order.Uint64(data), 10),
		Shutdown:       map[uint32]ha.Shutdown{1: ha.ShutdownAsPrimary, 2: ha.ShutdownAsStandby}[u32(16)],
		ShuttingDown:   u32(16) == 3,
		InBackup:       order.Uint64(data[152:]) != 0,
		Checkpoint:     position(32, 48),
		CheckpointTime: time.Unix(int64(order.Uint64(data[104:])), 0),
		NextXID:        order.Uint64(data[64:]),
		Redo:           position(40, 48).LSN,
		Consistent:     position(136, 144),
		Limits: map[string]int{
			"max_connections":           int(u32(180)),
			"max_worker_processes":      int(u32(184)),
			"max_wal_senders":           int(u32(188)),
			"max_prepared_transactions": int(u32(192)),
			"max_locks_per_transaction": int(u32(196)),
		},
		pageSize:       ha.LSN(u32(224)),
		SegmentSize:    ha.LSN(u32(228)),
		BlockSize:      u32(216),
		SegmentBlocks:  u32(220),
		Checksums:      u32(252) != 0,
		catalogVersion: u32(12),
	}, nil
}

// DataVersion gives the major version of a data directory, or zero if it has none.
func DataVersion(dataDir string) int {
	version, _ := os.ReadFile(filepath.Join(dataDir, "PG_VERSION"))
	major, _ := strconv.Atoi(string(bytes.TrimSpace(version)))
	return major
}

// ControlWritten gives the time at which the control file last changed, or zero.
func ControlWritten(dataDir string) time.Time {
	info, err := os.Stat(filepath.Join(dataDir, "global", "pg_control"))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Opened reports whether a server says that it takes connections. That spares its
// log a refusal for every look while it starts.
func Opened(dataDir string) bool {
	lock, _ := os.ReadFile(filepath.Join(dataDir, "postmaster.pid"))
	return bytes.HasSuffix(bytes.TrimSpace(lock), []byte("ready"))
}
