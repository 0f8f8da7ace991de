package ha

import "slices"

// Stamp is a reading of one process's clock.
type Stamp struct {
	Boot uint64  `json:"boot"`
	At   Instant `json:"at"`
}

// Message is a Status on its way to one peer.
type Message struct {
	Status
	Sent Stamp `json:"sent"`
	// Echo is the last Sent that arrived from that peer. It proves that the
	// status is no older than that.
	Echo Stamp `json:"echo,omitzero"`
}

// peer is what is known of another member.
type peer struct {
	Message
	heardAt Instant
	// lost is set from the closing of its connection until its next message.
	lost bool
	// confirmedAt is a time, on this member's clock, at which it knew of no later term.
	confirmedAt Instant
	// holds is the last Holds of its present volume. A stopped server gives none.
	holds Position
	// resignation is its last Resignation, and resignedTerm the term that it gave up.
	resignation  Cause
	resignedTerm Term
}

// take replaces what is known of the peer with a newer message.
func (p *peer) take(now Instant, message *Message) {
	if message.Holds.LSN != 0 || message.Member != p.Member || message.Data == DataFormer {
		p.holds = message.Holds
	}
	if message.Resignation != "" {
		p.resignation = message.Resignation
		p.resignedTerm = message.Record.Term
	}
	p.Message = *message
	p.heardAt = now
	p.lost = false
}

// Peer gives the last status of another member, and whether it is still heard.
func (m *Machine) Peer(name string) (status *Status, heard bool) {
	if p := m.knownPeer(name); p != nil {
		return &p.Status, m.hears(p)
	}
	return nil, false
}

// Message gives what to send to a peer.
func (m *Machine) Message(to string) Message {
	message := Message{Status: m.status, Sent: Stamp{m.boot, m.now}}
	// An echo tells the peer that this member knew of no later term than the one in the
	// status. That would be untrue if a later one has been learned since the last Step.
	if p := m.knownPeer(to); p != nil && m.status.Record.Term == m.record.Term {
		message.Echo = p.Sent
	}
	return message
}

// Hear takes a peer's message.
func (m *Machine) Hear(now Instant, message *Message) {
	if message.Member.Name == m.name {
		return
	}
	p := m.knownPeer(message.Member.Name)
	if p == nil {
		p = &peer{}
		m.known = append(m.known, p)
	} else if p.Sent.Boot == message.Sent.Boot && p.Sent.At > message.Sent.At {
		// A later message has overtaken this one.
		return
	}
	if p.Sent.Boot != message.Sent.Boot {
		// The peer has just started, and should not have to wait a heartbeat to hear this member.
		m.announced.at = 0
	}
	p.take(now, message)
	m.takeSide()

	if m.acceptsFromPeer(&p.Record) {
		m.learn(now, &p.Record)
		m.store.wantRead()
	}
	if p.Member == m.record.Leader && m.inTerm(p) {
		m.noteLeadersWord(now, &p.Status)
	}
	if p.Echo.Boot == m.boot && p.Record.Cluster == m.record.Cluster {
		p.confirmedAt = p.Echo.At
	}
}

// acceptsFromPeer reports whether a peer's record should replace this member's own.
func (v *view) acceptsFromPeer(record *Record) bool {
	if record.Cluster == v.record.Cluster {
		return record.version().after(v.record.version())
	}
	return record.initialized() && !v.record.initialized()
}

// Lose says that a peer's connection was closed or refused.
func (m *Machine) Lose(name string) {
	if p := m.knownPeer(name); p != nil {
		p.lost = true
	}
}

// peer gives nil for a member that has never been heard, for this one, and for one that takeSide has left out.
func (v *view) peer(name string) *peer { return peerAmong(v.peers, name) }

func (v *view) knownPeer(name string) *peer { return peerAmong(v.known, name) }

func peerAmong(peers []*peer, name string) *peer {
	for _, p := range peers {
		if p.Member.Name == name {
			return p
		}
	}
	return nil
}

// hears reports whether a peer is connected, and has spoken lately.
func (v *view) hears(p *peer) bool {
	return p != nil && !p.lost && v.now.Sub(p.heardAt) < v.spec.FailureTimeout
}

// inTerm reports whether a peer's last status was about the current term.
func (v *view) inTerm(p *peer) bool {
	return p != nil && p.Record.Term == v.record.Term && p.Record.Cluster == v.record.Cluster
}

// hearsInTerm reports whether a peer is heard, and knows of the current term.
func (v *view) hearsInTerm(p *peer) bool { return v.hears(p) && v.inTerm(p) }

// anyPeerInTerm reports whether a peer that is heard in this term passes a test.
func (v *view) anyPeerInTerm(test func(*Status) bool) bool {
	return slices.ContainsFunc(v.peers, func(p *peer) bool { return v.hearsInTerm(p) && test(&p.Status) })
}

// unheard lists those of the named members that are silent.
func (v *view) unheard(names []string) []string {
	var missing []string
	for _, name := range names {
		if name != v.name && !v.hears(v.knownPeer(name)) {
			missing = append(missing, name)
		}
	}
	return missing
}

// caughtUpOnPeers is false while a process that has just started or woken may be
// about to hear that its record is out of date. That ends once it has heard every
// member, or else at peersOverdueAt.
func (v *view) caughtUpOnPeers() bool {
	unheardSinceWaking := func(name string) bool {
		p := v.peer(name)
		return name != v.name && (p == nil || p.heardAt < v.woke)
	}
	return v.reached(v.peersOverdueAt()) || !slices.ContainsFunc(v.record.Members, unheardSinceWaking)
}

func (v *view) peersOverdueAt() Instant { return v.woke.Add(v.spec.FailureTimeout) }
