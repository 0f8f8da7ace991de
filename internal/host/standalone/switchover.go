package standalone

import (
	"context"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

func (s *apiState) switchoverIsDue(now time.Time) bool {
	return s.Switchover != nil && !now.Before(s.Switchover.At)
}

// nextLook is how long the shared state may be left alone.
func (s *apiState) nextLook() time.Duration {
	if s.Switchover == nil {
		return refreshInterval
	}
	return min(refreshInterval, max(time.Until(s.Switchover.At), time.Second))
}

// acceptSwitchover turns a request that is due into an operation on the leader's present term.
// Both happen in one write, so a crash can neither lose the request nor bind it to a second term.
// If it drops the request instead, it says why.
func (s *apiState) acceptSwitchover(leader report.Member, now time.Time) (whyDropped string) {
	if !s.switchoverIsDue(now) {
		return ""
	}
	request := s.Switchover
	s.Switchover = nil
	deadline := request.At.Add(api.LateLimit)
	switch {
	case request.From != leader.Name:
		return request.From + " no longer leads"
	case leader.Paused:
		return "the cluster is paused"
	case now.After(deadline):
		return "its time is long past"
	}
	id := fmt.Sprintf("scheduled=%s/%d", request.At.UTC().Format(time.RFC3339Nano), leader.Term)
	accepted := operation.New(operation.ID(id), operation.Switchover{Term: leader.Term, Candidate: request.To})
	accepted.Member = leader.Name
	accepted.Deadline = deadline
	s.Accepted = &accepted
	return ""
}

// tendSwitchover has the leader accept a scheduled switchover that is due, and run it.
func (m *member) tendSwitchover(ctx context.Context) error {
	self := m.agent.Cluster().Self
	if self.Leads() && m.lastAPIState.Load().switchoverIsDue(time.Now()) {
		var whyDropped string
		err := m.changeAPIState(ctx, func(state *apiState) { whyDropped = state.acceptSwitchover(self, time.Now()) })
		if err != nil {
			return err
		}
		if whyDropped != "" {
			m.log.Warn("Dropped the scheduled switchover: " + whyDropped)
		}
	}
	// This is repeated at every look, since the agent may have died after the write above.
	accepted := m.lastAPIState.Load().Accepted
	if accepted == nil || accepted.Member != m.config.Name {
		return nil
	}
	return m.agent.Runner().Submit(*accepted)
}
