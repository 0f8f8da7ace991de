package ha_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// eventLog collects the output of one command.
type eventLog struct {
	// start is the time that the output calls zero.
	start   ha.Instant
	entries []entry
	// volumes are the identities that members have had, oldest first.
	volumes []ha.Member
}

type entry struct {
	at    ha.Instant
	names []string
	text  string
}

// add gives members that do the same thing at the same time one line.
func (l *eventLog) add(at ha.Instant, name, text string) {
	if len(l.entries) > 0 {
		last := &l.entries[len(l.entries)-1]
		if last.at == at && last.text == text && !slices.Contains(last.names, name) {
			last.names = append(last.names, name)
			slices.Sort(last.names)
			return
		}
	}
	l.entries = append(l.entries, entry{at: at, names: []string{name}, text: text})
}

func (l *eventLog) take() []string {
	var lines []string
	for index, e := range l.entries {
		clock := fmt.Sprintf("%.2fs", e.at.Sub(l.start).Seconds())
		if index > 0 && l.entries[index-1].at == e.at {
			clock = ""
		}
		lines = append(lines, fmt.Sprintf("%6s  %s: %s", clock, strings.Join(e.names, ", "), e.text))
	}
	l.entries = nil
	return lines
}

func position(p ha.Position) string { return fmt.Sprintf("T%d:%d", p.Timeline, p.LSN) }

// identity writes b for a member's first volume, b' for its second, and so on.
func (l *eventLog) identity(member ha.Member) string {
	if !slices.Contains(l.volumes, member) {
		l.volumes = append(l.volumes, member)
	}
	text := member.Name
	for _, earlier := range l.volumes[:slices.Index(l.volumes, member)] {
		if earlier.Name == member.Name {
			text += "'"
		}
	}
	return text
}

func (l *eventLog) list(members []ha.Member) string {
	var names []string
	for _, member := range members {
		names = append(names, l.identity(member))
	}
	slices.Sort(names)
	return "[" + strings.Join(names, " ") + "]"
}

func (l *eventLog) quorum(q ha.Quorum) string {
	return fmt.Sprintf("%d of %s", q.Acks, l.list(q.Voters))
}

// change says what a write does to the record.
func (l *eventLog) change(old, next ha.Record) string {
	switch {
	case next.Restored && !old.Restored:
		return fmt.Sprintf("puts back its record of term %d", next.Term)
	case next.Term != old.Term && next.Electing() && next.Candidate != "":
		return fmt.Sprintf("claims term %d (%s, for %s)", next.Term, next.Cause, next.Candidate)
	case next.Term != old.Term && next.Electing():
		return fmt.Sprintf("claims term %d (%s)", next.Term, next.Cause)
	case next.Term != old.Term && next.SystemID == "":
		return fmt.Sprintf("becomes the founder in term %d", next.Term)
	case next.Standby && !old.Standby && next.Term != old.Term:
		return fmt.Sprintf("records a standby cluster, and leads its term %d", next.Term)
	case next.Waived && !old.Waived:
		return fmt.Sprintf("records that the proof is waived, and leads term %d", next.Term)
	case next.Term != old.Term:
		return fmt.Sprintf("records itself as the leader of term %d", next.Term)
	case next.Leader != old.Leader:
		return l.victory(old, next)
	}
	return l.amendment(old, next)
}

func (l *eventLog) victory(old, next ha.Record) string {
	how := ""
	if next.Epoch != old.Epoch {
		how = " by force"
	}
	return fmt.Sprintf("wins term %d%s, with voters %s and floor %s",
		next.Term, how, l.quorum(next.Quorum), position(next.Floor))
}

func (l *eventLog) amendment(old, next ha.Record) string {
	var changes []string
	note := func(changed bool, format string, args ...any) {
		if changed {
			changes = append(changes, fmt.Sprintf(format, args...))
		}
	}
	note(next.SystemID != old.SystemID, "its system identifier")
	note(!next.Quorum.Equal(old.Quorum), "voters %s", l.quorum(next.Quorum))
	note(next.Floor != old.Floor, "floor %s", position(next.Floor))
	note(next.Mode != old.Mode, "mode %s", next.Mode)
	note(next.WantedAcks != old.WantedAcks, "that %d acks are wanted", next.WantedAcks)
	note(next.LeaseDuration != old.LeaseDuration, "a lease of %s", next.LeaseDuration)
	note(!slices.Equal(next.Members, old.Members), "members %v", next.Members)
	note(next.Demoting && !old.Demoting, "the demotion")
	note(next.Unprovable && !old.Unprovable, "that the source is no Howdah")
	note(next.KeptAfter != old.KeptAfter, "that the WAL after %s is kept", position(next.KeptAfter))
	note(next.Epoch != old.Epoch, "epoch %d", next.Epoch)
	note(next.Paused && !old.Paused, "the pause")
	note(!next.Paused && old.Paused, "the end of the pause")
	if len(changes) == 0 {
		return "writes the record again, unchanged"
	}
	return "records " + strings.Join(changes, ", ")
}

// noteReasons gives the reason of each member that has a new one. It is called only at the
// end of a wait, since most reasons last for a moment and would drown the rest.
func (w *world) noteReasons() {
	for _, m := range w.members {
		text := ""
		if m.agent != nil {
			reason := m.machine().Reason()
			text = string(reason.Code)
			if len(reason.Members) > 0 {
				text += fmt.Sprint(" ", reason.Members)
			}
		}
		if text != "" && text != m.lastReason {
			m.say("says %s", text)
		}
		m.lastReason = text
	}
}
