package postgres

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// volumeSpace is the room on the member's volume.
type volumeSpace struct {
	size, free int64
	// otherLow is about the volumes of the WAL and of tablespaces. walFree is about the one of the spool.
	otherLow bool
	walFree  int64
	// walFilling is the fillingSize of the WAL's own volume.
	walFilling int64
	// tablespaces are their directories.
	tablespaces []string
	// lostCommits are the directories of kept.go.
	lostCommits []string
}

// reserve is the room that a volume should always have.
func (v volumeSpace) reserve() int64 { return min(max(v.size/20, 32<<20), 1<<30) }

func (v volumeSpace) low() bool { return v.otherLow || v.size > 0 && v.free < v.reserve() }

// volumeMonitor holds the last measurement of the volume, and knows of a probe that hangs.
type volumeMonitor struct {
	mutex sync.Mutex
	last  volumeSpace
	// probingSince is when the oldest probe that has not succeeded began.
	probingSince ha.Instant
	flushes      flushTimes
}

func (m *volumeMonitor) flushed(took time.Duration) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.flushes = m.flushes.with(took)
}

func (m *volumeMonitor) flushTime() time.Duration {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.flushes.typical()
}

func (m *volumeMonitor) measured(space volumeSpace) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.last = space
}

func (m *volumeMonitor) probeBegan(now ha.Instant) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.probingSince == 0 {
		m.probingSince = now
	}
}

func (m *volumeMonitor) clearStall() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.probingSince = 0
}

func (m *volumeMonitor) space() volumeSpace {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.last
}

func (m *volumeMonitor) stalledFor(now ha.Instant) time.Duration {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.probingSince == 0 {
		return 0
	}
	return now.Sub(m.probingSince)
}

// volumeBytes is the size from which caps are worked out. The caller holds s.mutex.
func (s *Server) volumeBytes() int64 {
	if s.state.VolumeBytes > 0 {
		return s.state.VolumeBytes
	}
	return s.volume.space().size
}

func measure(dir string) volumeSpace {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return volumeSpace{}
	}
	return volumeSpace{size: int64(stat.Blocks) * stat.Bsize, free: int64(stat.Bavail) * stat.Bsize}
}

func (s *Server) measureDisk() volumeSpace {
	space := measure(s.StateDir)
	space.walFree = space.free
	if s.WALDir != "" {
		ofWAL := measure(filepath.Dir(s.WALDir))
		space.walFree, space.walFilling = ofWAL.free, ofWAL.fillingSize()
	}
	linked := linkedPlaces(s.DataDir)
	space.tablespaces = linked.locations()
	space.lostCommits = s.listLostCommits()
	for _, dir := range append(linked.all(), s.WALDir) {
		space.otherLow = space.otherLow || measure(dir).low()
	}
	s.volume.measured(space)
	return space
}

// probeHealth finds what an open connection does not show: storage that hangs,
// and a postmaster that lets nobody in.
func (s *Server) probeHealth(ctx context.Context) {
	for {
		s.measureDisk()
		if role := s.role(); role == ha.RolePrimary || role == ha.RolePromoting {
			s.volume.probeBegan(clock.Now())
			if s.probeOnce(ctx) {
				s.volume.clearStall()
			}
		} else {
			s.volume.clearStall()
			s.probeDisks()
		}
		s.watchTablespaces(ctx)
		if retry.Sleep(ctx, s.desired().LeaseDuration/4) != nil {
			return
		}
	}
}

func (s *Server) probeOnce(ctx context.Context) bool {
	s.knock(ctx)
	return s.probeDisks()
}

// knock returns once the postmaster has started a process for a new connection, or has refused one.
// It asks only whether there is TLS, since a login would wait for any client's lock on a catalog.
func (s *Server) knock(ctx context.Context) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.socket())
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request, _ := new(pgproto3.SSLRequest).Encode(nil) // it has no field that could fail
	if _, err := conn.Write(request); err == nil {
		_, _ = conn.Read(make([]byte, 1))
	}
}

// probeDisks reports whether the volumes take a write, and notes how long that takes.
func (s *Server) probeDisks() bool {
	began := time.Now()
	walVolume := s.WALVolume()
	ok := writable(s.StateDir) && (walVolume == "" || writable(walVolume))
	s.volume.flushed(time.Since(began))
	return ok
}

// WALVolume gives a directory on the volume of the WAL, or nothing if that lies in the data directory.
func (s *Server) WALVolume() string {
	if s.WALDir != "" {
		return filepath.Dir(s.WALDir)
	}
	return disk.LinkTarget(s.dataFile("pg_wal"))
}

const probeFile = "probe"

// lastAlive gives the time of the last agent's last probe, or zero if there was none.
func lastAlive(stateDir string) ha.Instant {
	info, err := os.Stat(filepath.Join(stateDir, probeFile))
	if err != nil {
		return 0
	}
	return clock.Now().Add(-time.Since(info.ModTime()))
}

// writable is true of a full volume too. That has not hung, and volumeSpace.low tells of it.
func writable(dir string) bool {
	file, err := os.OpenFile(filepath.Join(dir, probeFile), os.O_WRONLY|os.O_CREATE|unix.O_DSYNC, 0o600)
	if err == nil {
		_, err = file.WriteString("\n")
		err = errors.Join(err, file.Close())
	}
	return err == nil || isFull(err)
}
