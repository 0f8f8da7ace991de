package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/spool"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// While the data is being repaired, the agent takes the leader's WAL into a spool. That lets the
// member acknowledge commits, and keeps its slot from holding WAL back on the leader.

// spoolRoot is on the volume of the WAL, and holds a directory for the one identity that has a spool.
func (c Config) spoolRoot() string {
	if c.WALDir != "" {
		return c.WALDir + ".spool"
	}
	return filepath.Join(c.StateDir, "spool")
}

// heldSpool is the spool of one identity.
type heldSpool struct {
	*spool.Store
	owner ha.Member
}

func (s *Server) currentSpool() *heldSpool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.spool
}

// openSpool gives this identity's spool, which may be empty, and removes any other.
func (s *Server) openSpool(self ha.Member) (*spool.Store, error) {
	if held := s.currentSpool(); held != nil && held.owner == self {
		return held.Store, nil
	}
	s.hangUp()
	path := filepath.Join(s.spoolRoot(), self.Volume)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := s.dropSpool(); err != nil {
			return nil, err
		}
	}
	store, err := spool.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the spool: %w", err)
	}
	s.update(func() { s.spool = &heldSpool{store, self} })
	return store, nil
}

func (s *Server) dropSpool() error {
	s.hangUp()
	s.update(func() { s.spool = nil })
	if err := os.RemoveAll(s.spoolRoot()); err != nil {
		return fmt.Errorf("remove the spool: %w", err)
	}
	return nil
}

// keepSpooling begins a spool unless this identity has one, and has it stream from the task's leader.
func (s *Server) keepSpooling(ctx context.Context, task ha.Task) error {
	store, err := s.openSpool(task.Self)
	if err != nil {
		return err
	}
	s.liftFence()
	switch {
	case store.Held().SystemID == "":
		err = s.beginSpool(ctx, store, task)
	case task.Kind == ha.TaskClone:
		// What was spooled for an earlier attempt is of no use to this one.
		err = store.Trim(task.Start)
	}
	if err != nil {
		return fmt.Errorf("prepare the spool: %w", err)
	}

	current := s.currentIntake()
	streams := current.standIn == nil && current.upstream == ha.Upstream{Term: task.Term, Name: task.From}
	if !streams {
		s.hangUp()
		s.takeWAL(task, store, intake{})
	}
	return nil
}

func (s *Server) beginSpool(ctx context.Context, store *spool.Store, task ha.Task) error {
	leader, err := spool.AskLeader(ctx, s.dialer(task.From, "howdah"), task.Timeline)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.spoolRoot(), 0o700); err != nil {
		return err
	}
	if err := disk.Flush(filepath.Dir(s.spoolRoot())); err != nil {
		return err
	}
	return store.Reset(leader, task.Start)
}

// fenceSpool finds nothing to vote with in a spool that has no complete record, and drops it.
func (s *Server) fenceSpool(ctx context.Context, self ha.Member) (ha.History, error) {
	// A server that still runs is that of an earlier identity.
	if err := s.stop(ctx, 0); err != nil {
		return ha.History{}, err
	}
	store, err := s.openSpool(self)
	if err != nil {
		return ha.History{}, err
	}
	err = store.TruncateToRecord()
	if errors.Is(err, spool.ErrNoRecord) {
		return ha.History{}, s.dropSpool()
	}
	if err != nil {
		return ha.History{}, fmt.Errorf("read the spool: %w", err)
	}
	source := store.Held().Source()
	s.holdFence(source)
	return wal.Shorten(source.History), nil
}

// awaitSpool returns once the spool has all the WAL that the leader has written so far,
// and with that all that a copy which has just been made needs.
func (s *Server) awaitSpool(ctx context.Context, task ha.Task) error {
	var needed ha.LSN
	// A leader that cannot be asked now is not worth a new copy. If it is gone, the task is cancelled.
	err := retry.Do(ctx, retry.Backoff{First: 10 * time.Millisecond, Longest: time.Second}, func() (err error) {
		needed, err = s.endOfCopy(ctx, task)
		return err
	})
	if err != nil {
		return fmt.Errorf("ask %s where its WAL ends: %w", task.From, err)
	}
	store := s.currentSpool()
	return await(ctx, func() (bool, error) {
		if store.Held().History().End.LSN >= needed {
			return true, nil
		}
		if !s.View().Streaming && s.measureDisk().low() {
			return false, errors.New("the volume has no room for the WAL that the copy needs")
		}
		return false, nil
	})
}

// emptySpoolIntoCopy gives a fresh copy its WAL. It can be run again from any point at which it was cut off.
func (s *Server) emptySpoolIntoCopy(self ha.Member) error {
	if _, err := os.Stat(s.spoolRoot()); err != nil {
		return ignoreAbsent(err)
	}
	store, err := s.openSpool(self)
	if err != nil {
		return err
	}
	// A spool that has lost its label is left over from a removal. Its WAL is in the copy already.
	if store.Held().SystemID != "" {
		if err := store.LayInto(s.DataDir); err != nil {
			return fmt.Errorf("give the copy its WAL: %w", err)
		}
		if err := store.Disown(); err != nil {
			return err
		}
	}
	return s.dropSpool()
}
