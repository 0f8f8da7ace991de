package agent

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// farBehind is twice what a query may hold replay up by default. A standby is near again at half of it.
	farBehind = time.Minute
	// markPause is the time between two marks.
	markPause = 2 * time.Second

	walPage     = 8 << 10
	largeRecord = 1 << 20
)

// backlog tells how old the oldest WAL is that a standby has yet to replay. It does no I/O.
type backlog struct {
	// marks are ends of the WAL that replay has not reached, oldest first.
	marks []mark
	far   bool
}

type mark struct {
	end ha.LSN
	at  ha.Instant
}

// note is given the end of the WAL, as far as this member has it or has heard of it.
func (b *backlog) note(now ha.Instant, end ha.LSN, replay ha.Replay) {
	// A mark beyond the end is from a history that an election has cut short.
	b.marks = slices.DeleteFunc(b.marks, func(m mark) bool { return m.end <= replay.At || m.end > end })
	due := len(b.marks) == 0 || now.Sub(b.marks[len(b.marks)-1].at) >= markPause
	// An idle server may have written only the whole pages of its last record, which nobody can replay yet.
	mayEndInRecord := end%walPage == 0 && end-replay.At < largeRecord
	if due && end > replay.At && !mayEndInRecord {
		b.marks = append(b.marks, mark{end, now})
	}
	// Of the marks that are past the limit, the newest is the last to be reached, and says enough.
	for len(b.marks) > 1 && now.Sub(b.marks[1].at) > farBehind {
		b.marks = b.marks[1:]
	}
	// A member that has just come back has no old mark, however much it has missed.
	behind := replay.TimeTo(end)
	if len(b.marks) > 0 {
		behind = max(behind, now.Sub(b.marks[0].at))
	}
	b.far = behind > farBehind || b.far && behind > farBehind/2
}

func (a *Agent) watchBacklog(now ha.Instant) {
	if a.view.Role != ha.RoleStandby || a.Arbiter() || a.trails() {
		a.backlog = backlog{}
		return
	}
	record := &a.machine.Status().Record
	end := a.view.End.LSN
	if leader, heard := a.machine.Peer(record.Leader.Name); heard {
		end = max(end, endToReach(record, a.config.Name, leader.End))
	}
	a.backlog.note(now, end, a.view.Replay)
}

// endToReach gives the end of the leader's WAL, or 0 if that is not the WAL that a member replays.
func endToReach(record *ha.Record, member string, leaders ha.Position) ha.LSN {
	// The other side of an online upgrade has a history of its own, whose timeline may have the same number.
	if leaders.Timeline != record.Timeline || record.Aside.Has(member) {
		return 0
	}
	return leaders.LSN
}
