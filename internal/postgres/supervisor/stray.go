package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// stopStray ends a server that pg_ctl has started. It goes by the processes that work in the
// directory, since the id in a lock file may have gone to something else.
func (s *supervisor) stopStray(ctx context.Context, dataDir string) error {
	dir, err := os.Stat(dataDir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if state, _ := s.current(); slices.Contains(processesIn(dir), state.PID) {
		return fmt.Errorf("the server in %s is the member's own", dataDir)
	}
	return retry.Until(ctx, retry.Every(10*time.Millisecond), func() bool {
		var postmaster int
		lock, _ := os.ReadFile(filepath.Join(dataDir, "postmaster.pid"))
		_, _ = fmt.Sscan(string(lock), &postmaster) // without one, it stays zero
		left := processesIn(dir)
		if slices.Contains(left, postmaster) {
			signalAll([]int{postmaster}, syscall.SIGINT)
		} else {
			signalAll(left, syscall.SIGQUIT)
		}
		return len(left) == 0
	})
}
