package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Judge gives the status that the command line shows. It trusts the agents over the
// operator, whose status stands still while it is down.
func Judge(v *View) *Status {
	v = v.withoutAside()
	s := &Status{Format: Format, Name: v.Name, Namespace: v.Namespace, Members: []Member{}, Notes: v.Notes}
	if len(v.Agents) > 0 {
		s.takeAgents(v)
	} else {
		s.takeOperator(v)
	}
	if v.Resource != nil {
		s.takeResource(v)
	}
	s.takeUpgrade(v)
	for _, name := range slices.Sorted(maps.Keys(v.Certificates)) {
		s.Certificates = append(s.Certificates, Certificate{Name: name, Expires: v.Certificates[name]})
	}
	for i := range s.Members {
		s.Members[i].notices = v.noticesOf(s.Members[i].Name)
	}
	s.Failover = s.awaitingStore(s.risk()).withTakeover(v.Agents[s.Leader])
	s.Notes = slices.Concat(s.Notes, s.choices(v))
	s.Findings = examine(v, s)
	s.State = stateOf(s.Findings)
	return s
}

// stateOf goes by the first finding, which is the gravest.
func stateOf(all []Finding) State {
	switch {
	case len(all) == 0 || all[0].Severity == Notice:
		return Healthy
	case all[0].Severity == Warning:
		return Degraded
	}
	return Unavailable
}

// takeAgents fills the status from the agents' answers.
func (s *Status) takeAgents(v *View) {
	newest := v.Newest()
	s.Source = FromAgents
	s.Leader = v.leader()
	s.Term = newest.Self.Term
	s.Mode = newest.Mode
	s.Acks = newest.Acks
	s.Paused = newest.Self.Paused
	s.Follows = newest.Self.Follows
	if leading := newest.Self.Leading; leading != nil {
		s.SourceLag = leading.Source
	}
	for _, name := range v.Names() {
		s.Members = append(s.Members, s.liveMember(v, newest, name))
	}
	if leading := newest.Self.Leading; leading != nil {
		for _, archive := range leading.Archives {
			s.Backups = append(s.Backups, liveStorage(archive))
		}
	}
}

func liveStorage(archive report.Archive) Storage {
	storage := Storage{Name: archive.Storage, Failure: archive.Failure}
	survey := archive.Survey
	if survey == nil {
		return storage
	}
	storage.Listed = true
	storage.From = survey.From
	storage.LastBackup = survey.Newest
	if !survey.From.IsZero() {
		storage.To = slices.MaxFunc([]time.Time{survey.Newest, archive.Changed, archive.Reached}, time.Time.Compare)
	}
	return storage
}

// liveMember gives a member's row, from its own answer or else from that of the newest term.
func (s *Status) liveMember(v *View, newest *report.Cluster, name string) Member {
	peer := v.Peer(name)
	m := Member{
		Name:      name,
		Role:      Unknown,
		Heard:     peer.Heard,
		Arbiter:   peer.Arbiter,
		NeverLead: peer.NeverLead,
		Voter:     peerOf(newest, name).Voter,
		Exempt:    newest.Self.Standby(name).Exempt,
		Node:      peer.Place.Node,
		Zone:      peer.Place.Zone,
		Timeline:  peer.Timeline,
		Written:   peer.Written,
	}
	if peer.Heard {
		m.Role = peer.Role
		m.Streaming = peer.Streaming
	}
	if own := v.Agents[name]; own != nil {
		m.takeOwnAnswer(own, s.Term)
		// An agent runs and answers beside a container that cannot, and does not know of that.
		if !own.Self.Serves() {
			m.setCause(cmp.Or(containerTrouble(v.Pods[name]), m.cause()))
		}
	} else if !peer.Heard {
		m.setCause(cmp.Or(v.podTrouble(name), ReasonNotHeard.Because("its agent is silent")))
	}
	// The leader knows who streams from it, even if that member's agent is down.
	if newest.Self.Leading != nil && s.Leader != "" && !s.Follows {
		m.Streaming = newest.Self.Standby(name).Streaming
	}
	m.LagBytes = s.lagOf(m, v, newest)
	return m
}

func (m *Member) takeOwnAnswer(own *report.Cluster, newestTerm ha.Term) {
	m.StoreFailure = own.StoreFailure
	deposed := own.Self.Term < newestTerm && own.Self.Role == report.Primary
	if deposed {
		m.Role = Unknown
		m.setCause(ReasonOldTerm.Because("it still takes itself for the primary of an earlier term"))
		return
	}
	m.Streaming = own.Self.Streaming
	m.PendingRestart = own.Self.PendingRestart
	m.setCause(Reason(own.Self.Reason).Because(own.Self.Message))
}

// lagOf prefers the leader's own measure. Without that it compares the positions that the
// agents have told each other. It is nil if neither is known.
func (s *Status) lagOf(m Member, v *View, newest *report.Cluster) *int64 {
	if s.Follows {
		return s.lagBehindSource(m, v.Peer(m.Name).Replayed)
	}
	measured, known := newest.Lag[m.Name]
	if known && m.Streaming {
		return &measured
	}
	leader := v.Peer(s.Leader)
	isStandby := m.Role == report.Standby && m.Name != s.Leader
	if !isStandby || !leader.Heard || leader.Timeline != m.Timeline {
		return nil
	}
	return new(max(0, int64(leader.Written)-int64(v.Peer(m.Name).Replayed)))
}

// takeOperator fills the status from the resource's, when no agent answers. It corrects that
// by the record and the pods, which stay true without the operator.
func (s *Status) takeOperator(v *View) {
	spec, status := &v.Resource.Spec, &v.Resource.Status
	s.Source = FromOperator
	s.Leader = status.Leader
	s.Term = ha.Term(status.Term)
	if spec.External != nil {
		return
	}
	s.Follows = status.Source != nil
	s.SourceLag = relayedLag(status.Source)

	record := cmp.Or(v.Record, &ha.Record{})
	relayed := status.Members
	if record.Term > s.Term {
		// There has been an election since, so the operator's word on the members is void.
		s.Leader = record.Leader.Name
		s.Term = record.Term
		relayed = nil
	}
	for _, name := range v.Names() {
		m := s.relayedMember(name, relayed)
		m.correctBy(v, record)
		if name == s.Leader && !m.Heard {
			s.Leader = ""
		}
		s.Members = append(s.Members, m)
	}
	s.takeDurability(v.Resource, record)
}

// relayedMember gives a member's row as the resource's status has it.
func (s *Status) relayedMember(name string, relayed []v1.MemberStatus) Member {
	at := slices.IndexFunc(relayed, func(m v1.MemberStatus) bool { return m.Name == name })
	if at < 0 && name == s.Leader {
		return Member{Name: name, Role: report.Primary}
	}
	if at < 0 {
		return Member{Name: name, Role: Unknown}
	}
	said := relayed[at]
	return Member{
		Name:           name,
		Role:           report.Role(said.Role),
		Node:           said.Node,
		Streaming:      said.Streaming,
		Voter:          said.Voter,
		Exempt:         said.Exempt,
		LagBytes:       said.LagBytes,
		PendingRestart: said.PendingRestart,
		Reason:         Reason(said.Reason),
		Message:        said.Message,
	}
}

// correctBy amends a relayed row by the member's pod, and by the record if that could be read.
func (m *Member) correctBy(v *View, record *ha.Record) {
	if record.Term != 0 {
		m.Voter = slices.ContainsFunc(record.Quorum.Voters, func(voter ha.Member) bool { return voter.Name == m.Name })
	}
	// A sidecar of the user's can make a pod unready whose member is well.
	trouble := v.podTrouble(m.Name)
	saysMore := m.Reason == "" || slices.Contains(rootCauses, trouble.Reason) && m.Reason != trouble.Reason
	if trouble.Found() && saysMore && !agentReadyInUnreadyPod(v.Pods[m.Name]) {
		*m = Member{Name: m.Name, Role: Unknown, Voter: m.Voter}
		m.setCause(trouble)
	}
	m.Heard = m.Role != Unknown
}

// takeDurability goes by the record. Without one it assumes that the spec is in force, unless
// the operator has seen another mode.
func (s *Status) takeDurability(p *v1.Postgresql, record *ha.Record) {
	spec := &p.Spec
	if record.Term != 0 {
		s.Mode = record.Mode
		s.Acks = record.Quorum.Acks
		s.Paused = record.Paused
		return
	}
	s.Mode = ha.Mode(cmp.Or(p.Status.Mode, spec.DurabilityMode()))
	s.Paused = spec.Failover.Paused
	voters := 0
	for _, m := range s.Members {
		if m.Voter {
			voters++
		}
	}
	switch s.Mode {
	case ha.ModeQuorum:
		s.Acks = min(int(spec.Durability.Acks), voters)
	case ha.ModeStrict:
		s.Acks = int(spec.Durability.Acks)
	}
}

// takeResource adds what only Kubernetes knows.
func (s *Status) takeResource(v *View) {
	p := v.Resource
	for i := range s.Members {
		m := &s.Members[i]
		barred := func(wish v1.Member) bool { return wish.NeverLead && p.MemberName(wish.Ordinal) == m.Name }
		m.NeverLead = m.NeverLead || slices.ContainsFunc(p.Spec.Members, barred)
		m.Arbiter = m.Name == p.ArbiterName()
		if pod := v.Pods[m.Name]; pod != nil {
			m.Node = pod.Spec.NodeName
		}
	}
	s.Drill = p.Status.Drill
	s.takeStorages(p.Status.Storages)
}

// takeStorages adds what the operator remembers. A new leader, and any leader after a restore or
// a forced promotion, lists a storage only once it has archived some WAL there.
func (s *Status) takeStorages(relayed []v1.StorageStatus) {
	leaderAnswered := len(s.Backups) > 0
	for _, said := range relayed {
		storage := relayedStorage(said)
		at := slices.IndexFunc(s.Backups, func(live Storage) bool { return live.Name == said.Name })
		switch {
		case !leaderAnswered:
			s.Backups = append(s.Backups, storage)
		case at >= 0 && !s.Backups[at].Listed:
			s.Backups[at].LastBackup = storage.LastBackup
		}
	}
}

func relayedStorage(said v1.StorageStatus) Storage {
	storage := Storage{Name: said.Name, Listed: said.Archive != "", Failure: said.Message}
	if said.Restorable != nil {
		storage.From = said.Restorable.From.Time
		storage.To = said.Restorable.To.Time
	}
	if said.LastBackup != nil {
		storage.LastBackup = said.LastBackup.Time
	}
	return storage
}
