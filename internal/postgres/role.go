package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// roleFile has the name under which the agents of every release look for it.
	roleFile   = "posture.json"
	roleFormat = 1
)

// assignedRole is what the running postmaster has been told to be. It is kept in the
// run directory, so that a restarted agent carries on without disturbing it.
// The zero value is a fenced standby.
type assignedRole struct {
	// Primary is set before a promotion is asked for, which cannot be undone.
	Primary bool      `json:"primary,omitempty"`
	Quorum  ha.Quorum `json:"quorum,omitzero"`
	// Weakest is the lowest number of acknowledgements that may still be in force.
	Weakest int `json:"weakest,omitempty"`

	// Aside says that the primary is not the leader's, and only applies its changes.
	Aside bool `json:"aside,omitempty"`

	// Bridged says that the agent acknowledges commits that are to wait for nobody. See alone.go.
	Bridged bool `json:"bridged,omitempty"`

	// StandIn says that the agent takes the upstream's WAL, and PostgreSQL must not.
	StandIn  bool        `json:"standIn,omitempty"`
	Upstream ha.Upstream `json:"upstream,omitzero"`
	Address  string      `json:"address,omitempty"`
	Self     ha.Member   `json:"self,omitzero"`
	// Follows says that this is a member of a standby cluster. Slot is the one that it uses on the source, if any.
	Follows bool   `json:"follows,omitempty"`
	Slot    string `json:"slot,omitempty"`
}

// primaryRole is for a server that has the quorum from its first moment as a primary.
func primaryRole(quorum ha.Quorum) assignedRole {
	return assignedRole{Primary: true, Quorum: quorum, Weakest: quorum.Acks}
}

// openingRole is that of a task that makes a primary.
func openingRole(task ha.Task) assignedRole {
	role := primaryRole(task.Quorum)
	role.Aside = task.Aside
	return role
}

// movingTo gives the role of a primary that has been told of a new quorum, but has not yet
// been proved to keep to it.
func (r assignedRole) movingTo(quorum ha.Quorum) assignedRole {
	return assignedRole{Primary: true, Quorum: quorum, Weakest: min(r.Weakest, quorum.Acks)}
}

// ownUpstream is the one from which PostgreSQL's receiver streams, if any.
func (r assignedRole) ownUpstream() ha.Upstream {
	if r.StandIn {
		return ha.Upstream{}
	}
	return r.Upstream
}

// storedRole may be read by another release, since an agent is upgraded in place.
type storedRole struct {
	Format int `json:"format"`
	assignedRole
}

// readAssignedRole gives a fenced standby if the file cannot be read. That makes commits
// wait, which is safe.
func readAssignedRole(path string) assignedRole {
	data, err := os.ReadFile(path)
	if err != nil {
		return assignedRole{}
	}
	var stored storedRole
	if json.Unmarshal(data, &stored) != nil || stored.Format != roleFormat {
		return assignedRole{}
	}
	// The first release wrote no Follows.
	stored.Follows = stored.Follows || stored.Upstream.Name == ha.Source
	return stored.assignedRole
}

func (s *Server) assignedRole() assignedRole {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.assigned
}

// assignRole writes the configuration for a role. It does not reload.
func (s *Server) assignRole(next assignedRole) error {
	s.files.Lock()
	defer s.files.Unlock()
	return s.writeRole(next)
}

// writeRole is assignRole for a caller that holds s.files.
func (s *Server) writeRole(next assignedRole) error {
	if err := s.keepRunDir(); err != nil {
		return err
	}
	if err := replaceJSON(s.runFile(roleFile), storedRole{roleFormat, next}); err != nil {
		return fmt.Errorf("note the server's role: %w", err)
	}
	s.update(func() {
		s.seen.upstreamAssigned(s.assigned.ownUpstream(), next.ownUpstream(), clock.Now())
		s.assigned = next
	})
	_, err := s.writeConfiguration()
	return err
}

// keepRunDir puts back the directory and the note of the role, if a cleaner has taken them.
// The caller holds s.files.
func (s *Server) keepRunDir() error {
	if !s.InPod {
		if err := disk.MakePrivate(s.RunDir); err != nil {
			return err
		}
	}
	assigned := s.assignedRole()
	isFencedStandby := !assigned.Primary && assigned.Upstream.Name == ""
	if _, err := os.Stat(s.runFile(roleFile)); err == nil || isFencedStandby {
		return nil
	}
	return replaceJSON(s.runFile(roleFile), storedRole{roleFormat, assigned})
}

// assignRoleAndReload returns once the postmaster has been signalled. Its processes
// take the new settings later, each in its own time.
func (s *Server) assignRoleAndReload(ctx context.Context, next assignedRole) error {
	if err := s.assignRole(next); err != nil {
		return err
	}
	return s.supervisor().Signal(ctx, syscall.SIGHUP)
}

// shortName turns a member's name into one that is fit for a slot and for the
// list of synchronous standbys, and that no other member shares.
func shortName(member string) string {
	const longest = 40
	short := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, member)
	if len(short) <= longest && strings.ReplaceAll(short, "_", "-") == member {
		return short
	}
	sum := sha256.Sum256([]byte(member))
	return fmt.Sprintf("%.*s_%x", longest, short, sum[:4])
}

const slotPrefix = "howdah_"

// SlotName names the slot that each member keeps for another.
func SlotName(member string) string { return slotPrefix + shortName(member) }

// StandbyName is a standby's application_name.
func StandbyName(member ha.Member) string { return shortName(member.Name) + "_" + member.Volume }

// standbyNames gives synchronous_standby_names. A standby's list is never empty,
// so that it is in force from the moment of a promotion.
func (r assignedRole) standbyNames() string {
	const nobody = `"no standby has this name"`
	switch {
	case r.Bridged:
		// This is not of the form that the guard looks for, since no election depends on it.
		return `FIRST 1 ("` + bridgeName + `")`
	case r.Primary && r.Quorum.Acks == 0:
		return ""
	case !r.Primary || len(r.Quorum.Voters) == 0:
		return "ANY 1 (" + nobody + ")"
	}
	names := make([]string, len(r.Quorum.Voters))
	for i, voter := range r.Quorum.Voters {
		names[i] = `"` + StandbyName(voter) + `"`
	}
	// PostgreSQL warns of a list that is shorter than its number.
	for len(names) < r.Quorum.Acks {
		names = append(names, nobody)
	}
	return fmt.Sprintf("ANY %d (%s)", r.Quorum.Acks, strings.Join(names, ", "))
}
