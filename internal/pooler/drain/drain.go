// Package drain is the line between a leader's agent and its poolers: lines of
// JSON over an upgraded HTTP connection, which each pooler opens.
//
// The leader signals whether it takes clients. To a signal of Draining a pooler
// replies twice: that it has heard, and that no transaction runs any more.
// Nothing that is said here bears on safety, and every wait is bounded.
package drain

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// Route is served on every agent's port.
	Route = "/poolers"
	// protocol carries the version. Fields are only ever added.
	protocol = "howdah-drain/1"
	// silence is how long a host may leave a packet unacknowledged.
	silence = 2 * time.Second
)

// State says whether a member takes clients.
type State string

// The states.
const (
	Open State = "open"
	// Draining is a leader that is about to stop, and still serves.
	Draining State = "draining"
	Closed   State = "closed"
)

// Signal is what a member tells its poolers.
type Signal struct {
	Term  ha.Term `json:"term"`
	State State   `json:"state"`
	// Upgrading says that a leader which is closed converts its data, and will open again.
	Upgrading bool `json:"upgrading,omitempty"`
	// Postgres is the member's own host:port.
	Postgres string `json:"postgres"`
	// Round differs with each signal, and is repeated in replies.
	Round uint64 `json:"round"`
}

// Reply answers a signal of Draining.
type Reply struct {
	Round   uint64 `json:"round"`
	Drained bool   `json:"drained,omitempty"`
}
