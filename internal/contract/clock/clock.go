// Package clock reads the one clock that the agent and the supervisor share.
package clock

import (
	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Now is the time since the host booted. Unlike Go's monotonic clock it is the
// same in every process, and counts the time that the host was suspended.
func Now() ha.Instant {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return ha.Instant(now.Nano())
}
