package api

import (
	"context"
	"net/http"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Host is what a member that runs from a file has besides its agent.
type Host interface {
	Profile() Profile
	Settings() Settings
	// Reload rereads the file, in the background.
	Reload()
	// Schedule replaces the scheduled switchover, and gives the one before.
	Schedule(ctx context.Context, next *Switchover) (*Switchover, error)
}

// Profile is what the file and the store add to an agent's view.
type Profile struct {
	Access Access
	// Details are each member's, by its name.
	Details map[string]MemberDetails
	// CallsVotersSync presents the voters as synchronous, not as quorum standbys.
	CallsVotersSync bool
	// MaxLag is the default limit of /readiness.
	MaxLag ha.LSN
	// Replicator is the role that standbys log in as.
	Replicator string
	// Restores says that there is a restore_command.
	Restores   bool
	Switchover *Switchover
}

// MemberDetails are what /cluster says of a member that the agents' messages do not.
type MemberDetails struct {
	Tags           Object   `json:"tags,omitempty"`
	PendingRestart bool     `json:"pending_restart,omitempty"`
	Restart        *Restart `json:"scheduled_restart,omitempty"`
}

// Switchover is one that is scheduled.
type Switchover struct {
	At   time.Time `json:"at"`
	From string    `json:"from"`
	To   string    `json:"to,omitempty"`
}

// DefaultMaxLag is the limit of /readiness where the settings give none.
const DefaultMaxLag = 1 << 20

func (s Server) profile() Profile {
	if s.Host == nil {
		return Profile{Access: Access{Login: s.Login}, MaxLag: DefaultMaxLag}
	}
	return s.Host.Profile()
}

var errNoHost = refusal{http.StatusBadGateway, "this member runs from a Postgresql resource, which holds its settings"}

func (s Server) needsHost(next http.HandlerFunc) http.HandlerFunc {
	if s.Host != nil {
		return next
	}
	return func(w http.ResponseWriter, _ *http.Request) { fail(w, errNoHost) }
}

func (h *handlers) reload(w http.ResponseWriter, _ *http.Request) {
	h.Host.Reload()
	writeText(w, http.StatusAccepted, "reload scheduled")
}
