package postgres

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// diskHealth is the state of the volume.
type diskHealth struct {
	size, free int64
	// walLow is about the WAL's own volume, if it has one.
	walLow bool
	// probing is when the oldest probe that has not succeeded began.
	probing ha.Instant
}

func (d diskHealth) stalled() time.Duration {
	if d.probing == 0 {
		return 0
	}
	return clock.Now().Sub(d.probing)
}

func (d diskHealth) low() bool {
	return d.walLow || d.size > 0 && d.free < min(max(d.size/20, 32<<20), 1<<30)
}

// volumeBytes is the size from which caps are worked out. The caller holds s.mutex.
func (s *Server) volumeBytes() int64 {
	if s.state.VolumeBytes > 0 {
		return s.state.VolumeBytes
	}
	return s.seen.disk.size
}

func measure(dir string) diskHealth {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return diskHealth{}
	}
	return diskHealth{size: int64(fs.Blocks) * fs.Bsize, free: int64(fs.Bavail) * fs.Bsize}
}

func (s *Server) measureDisk() diskHealth {
	disk := measure(s.StateDir)
	disk.walLow = measure(s.WALDir).low()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	disk.probing = s.seen.disk.probing
	s.seen.disk = disk
	return disk
}

// probeHealth finds what an open connection does not show: storage that hangs,
// and a postmaster that lets nobody in.
func (s *Server) probeHealth(ctx context.Context) {
	for {
		s.measureDisk()
		role := s.View().Role
		primary := role == ha.RolePrimary || role == ha.RolePromoting
		s.mutex.Lock()
		if s.seen.disk.probing == 0 && primary {
			s.seen.disk.probing = clock.Now()
		}
		pause := s.state.LeaseDuration / 4
		s.mutex.Unlock()
		if !primary || s.probeOnce(ctx) {
			s.mutex.Lock()
			s.seen.disk.probing = 0
			s.mutex.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *Server) probeOnce(ctx context.Context) bool {
	// Any answer will do, a refusal too.
	if conn, err := s.Connect(ctx, "postgres"); err == nil {
		conn.Close(ctx)
	}
	return writable(s.StateDir) && (s.WALDir == "" || writable(filepath.Dir(s.WALDir)))
}

func writable(dir string) bool {
	file, err := os.OpenFile(filepath.Join(dir, "probe"), os.O_WRONLY|os.O_CREATE|unix.O_DSYNC, 0o600)
	if err == nil {
		_, err = file.WriteString("\n")
		err = errors.Join(err, file.Close())
	}
	return err == nil || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
}
