package ha

import (
	"slices"
	"time"
)

// ProbeAnswer is what a probe of a member's PostgreSQL has found. A probe that meets silence has none.
type ProbeAnswer int

// The answers.
const (
	// ProbeRefused means that the port is closed, or the server is starting or stopping.
	ProbeRefused ProbeAnswer = iota
	ProbeStandby
	// ProbePrimary is also the answer of a server that is up, and turns the login away.
	ProbePrimary
)

// Probed takes the answer to a Probe.
func (m *Machine) Probed(now Instant, name string, answer ProbeAnswer) {
	switch {
	case m.leads():
		m.leader.successorProbed(now, name, answer)
	case name != m.record.Leader.Name:
	case answer == ProbePrimary:
		m.term.sawLeaderAlive(now)
		m.sawServing(now)
		m.standby.leaderRefusedAt = 0
		m.standby.port.answeredAt = now
	default:
		m.standby.leaderRefusedAt = now
	}
}

// watchLeader claims the next term once enough voters take the leader for dead.
func (s *standbyRole) watchLeader() {
	s.keepWitness()
	s.watchPort()
	s.updateSuspicion()
	if !s.suspects {
		return
	}
	opinions := s.votersOpinions()
	agreedAt := s.enoughAgreeAt(opinions)
	s.wakeAt(agreedAt)
	enough := s.reached(agreedAt)

	leader := s.record.Leader.Name
	switch {
	case s.record.Paused:
		s.explain(ReasonPaused)
	case enough && (s.spec.Arbiter || s.volume.Data != DataReady):
		// A member without data leaves the claim to one that could win. If there is none, a
		// claim could only stop a leader that is cut off from this member alone.
		if s.hearsPossibleWinner() {
			s.explain(ReasonElecting)
		} else {
			s.explain(ReasonNoCandidate, leader)
		}
	case enough:
		s.explain(ReasonWaitingForStore)
		s.claimOnceSure()
	case opinions.disagree > 0:
		s.explain(ReasonCutOff, leader)
	case s.leaderIsOnCopy():
		s.explain(ReasonWaitingForStore)
		s.claim(CauseLeaderLost, "")
	default:
		reason := s.election().census().obstacle()
		if reason.Code == "" {
			reason = Reason{ReasonWaitingForVoters, append(opinions.missing, leader)}
		}
		s.explain(reason.Code, reason.Members...)
	}
}

func (s *standbyRole) hearsPossibleWinner() bool {
	return slices.ContainsFunc(s.peers, func(p *peer) bool {
		return s.hears(p) && !p.NeverLead && !p.walOnly() && p.Member != s.record.Leader
	})
}

// opinions says how many voters share this member's suspicion.
type opinions struct {
	agree    int
	disagree int
	// missing names the voters that are not heard.
	missing []string
}

func (s *standbyRole) votersOpinions() opinions {
	var result opinions
	for _, voter := range s.record.Quorum.Voters {
		p := s.peer(voter.Name)
		heard := s.hearsInTerm(p) && p.Member == voter
		switch {
		case voter == s.self(), heard && p.Suspects:
			result.agree++
		case heard:
			result.disagree++
		default:
			result.missing = append(result.missing, voter.Name)
		}
	}
	return result
}

// enoughAgreeAt gives the time from which the opinions justify a claim. It takes as many
// voters as the election will need, so that one standby that is cut off disturbs nobody.
func (s *standbyRole) enoughAgreeAt(o opinions) Instant {
	quorum := s.record.Quorum
	if s.record.Mode != ModeAsync {
		if o.agree >= quorum.overlap() {
			return 0
		}
		return Never
	}

	// In async mode one voter could finish the election, so a majority of the members is asked for.
	voters := len(quorum.Voters)
	switch {
	case o.agree == 0:
		return Never
	case o.agree == voters || o.agree > (voters+1)/2:
		return 0
	case o.disagree == 0:
		// A leader that lived would by then have taken this member off the voters.
		return s.silentAt(s.term.leaderAliveAt, s.record.LeaseDuration)
	}
	return Never
}

// updateSuspicion weighs the leader's signs of life. A PostgreSQL that answers or
// ships WAL is alive, whatever has become of its agent.
func (s *standbyRole) updateSuspicion() {
	agent := s.peer(s.record.Leader.Name)
	if s.leaderKnownGone(agent) {
		s.suspects = true
		return
	}
	if agent != nil && agent.Member == s.record.Leader {
		s.term.sawLeaderAlive(agent.heardAt.Add(-agent.Quiet))
	}

	probeAt := s.probeAt(agent)
	s.wakeAt(probeAt)
	if s.reached(probeAt) {
		s.probeLeader()
		refusalCountsAt := s.refusalCountsAt(agent)
		if s.reached(refusalCountsAt) {
			s.suspects = true
			return
		}
		s.wakeAt(refusalCountsAt)
	}

	silentAt := s.silentAt(s.term.leaderAliveAt, s.spec.FailureTimeout)
	s.wakeAt(silentAt)
	s.suspects = s.reached(silentAt)
}

func (s *standbyRole) probeLeader() { s.probe(s.record.Leader.Name, s.witness.reconnectedAt) }

// leaderKnownGone reports whether the leader has resigned, or has lost the volume that the record names.
func (s *standbyRole) leaderKnownGone(agent *peer) bool {
	if s.record.Leader.Name == s.name {
		return true
	}
	return s.hearsInTerm(agent) && (agent.Resigned || agent.Member != s.record.Leader)
}

// agentTimeout is how long the leader's agent may be quiet before its server is probed.
func (s *standbyRole) agentTimeout() time.Duration { return 5 * s.spec.Heartbeat() / 2 }

// probeAt gives the time from which the leader's PostgreSQL is probed. While its agent
// keeps saying that it answers, nobody else need ask.
func (s *standbyRole) probeAt(agent *peer) Instant {
	if agent == nil || agent.lost || agent.Member != s.record.Leader {
		return 0
	}
	return agent.heardAt.Add(s.agentTimeout() - agent.Quiet)
}

// refusalCountsAt gives the time from which a refused probe shows that the leader is dead.
// An agent that is still there may be restarting its server, and would say so if it gave up.
func (s *standbyRole) refusalCountsAt(agent *peer) Instant {
	switch {
	case agent == nil || s.leaderRefusedAt <= s.term.leaderAliveAt:
		return Never
	case agent.lost:
		return 0
	}
	return s.silentAt(agent.heardAt, s.agentTimeout())
}
