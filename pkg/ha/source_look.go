package ha

import "time"

// lookLifetime is how long a look at the source counts.
const lookLifetime = 10 * time.Second

// SourceLook is what one look at a cluster's source has shown.
type SourceLook struct {
	// At is when the look began.
	At Instant
	// SystemID is empty if the source gave no answer. All that follows is then zero.
	SystemID string
	// Primary says that the source takes writes, and HandsOver that it says farewell when it is demoted.
	Primary, HandsOver bool
	History            History
	// Held is this member's own WAL. It is zero while WAL arrives.
	Held History
	// Dropped says that the source no longer has the WAL that comes after Held.
	Dropped bool
	// Arrived is how much of an archive's WAL this member has been given.
	Arrived LSN
}

// sourceState is what a member knows of its cluster's source.
type sourceState struct {
	look SourceLook
	// dataAt is when the member's data or WAL may last have changed. An earlier look was about something else.
	dataAt Instant

	// promotingSince is when a standby cluster was told to take writes.
	promotingSince Instant
	// goal is where the source's WAL ended at the first look since then, if hasGoal is set.
	goal    LSN
	hasGoal bool
	// arrived is how far the member has come towards that, and arrivedAt since when.
	arrived   LSN
	arrivedAt Instant
}

// SawSource takes a look at the source. It is wanted about once a second from the leader of a standby
// cluster, from any member of one that takes no WAL, and from every member that is to be demoted.
func (m *Machine) SawSource(look SourceLook) {
	source := &m.source
	source.look = look
	if source.promotingSince != 0 && look.At >= source.promotingSince && !source.hasGoal {
		source.goal = look.History.End.LSN
		source.hasGoal = true
	}
}

// noteSource comes before each Step's decisions.
func (a *actor) noteSource() {
	if !a.record.Standby || a.pg.Streaming || a.pg.Role.writes() {
		a.source.dataAt = a.now
	}
	a.notePromotion()
}

// standing says how a member's data relates to the source's.
type standing int

const (
	// standingUnknown is also that of a member which takes WAL, since nothing is compared then.
	standingUnknown standing = iota
	// standingOnCourse can take whatever the source has or will have.
	standingOnCourse
	// standingForeign is of another database than the source.
	standingForeign
	// standingDiverged has WAL that the source has abandoned, or has never had.
	standingDiverged
	// standingSourceIsOlder differs too, and it is the source that may be out of date.
	standingSourceIsOlder
	// standingLeftBehind needs WAL that the source has dropped.
	standingLeftBehind
)

func (s standing) astray() bool { return s != standingUnknown && s != standingOnCourse }

func (v *view) hasLooked() bool {
	at := v.source.look.At
	return at != 0 && v.now.Sub(at) < lookLifetime
}

// seesSource reports whether the source has answered lately.
func (v *view) seesSource() bool { return v.hasLooked() && v.source.look.SystemID != "" }

func (v *view) sourceIsForeign() bool {
	return v.seesSource() && v.source.look.SystemID != v.record.SystemID
}

func (v *view) standing() standing {
	look := &v.source.look
	switch {
	case v.sourceIsForeign():
		return standingForeign
	case !v.seesSource() || look.Held.empty() || look.At <= v.source.dataAt:
		return standingUnknown
	}
	parting := look.Held.Parting(look.History)
	switch {
	case parting == look.Held.End && look.Dropped && v.pg.Upstream.Name == Source:
		return standingLeftBehind
	case parting == look.Held.End || parting == look.History.End:
		return standingOnCourse
	case v.sourceIsLater():
		return standingDiverged
	}
	return standingSourceIsOlder
}

// sourceIsLater says which of two histories that have parted gives way. A source on an earlier timeline
// may be a deposed primary, or a site that is to follow this one. But a site that was cut off can have
// had any number of elections, so what it wrote itself gives way to any primary.
func (v *view) sourceIsLater() bool {
	look := &v.source.look
	return look.History.End.Timeline > look.Held.End.Timeline || look.Primary && v.record.wrote(look.Held.End)
}

// wrote reports whether a position may be on a timeline of a standby cluster's own primaries.
func (r *Record) wrote(p Position) bool { return r.Demoted != Position{} && p.Timeline <= r.Timeline }

func (s *sourceRole) explainStanding() {
	switch s.standing() {
	case standingForeign:
		s.explain(ReasonForeignSource)
	case standingSourceIsOlder:
		s.explain(ReasonSourceIsOlder)
	}
}
