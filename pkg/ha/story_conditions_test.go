package ha_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// condition is something that a story can expect or wait for.
type condition struct {
	pattern string
	holds   func(args []string) bool
}

func (w *world) parseCondition(words []string) func() bool {
	if at := slices.Index(words, "and"); at >= 0 {
		first, second := w.parseCondition(words[:at]), w.parseCondition(words[at+1:])
		return func() bool { return first() && second() }
	}
	if len(words) > 0 && words[0] == "not" {
		opposite := w.parseCondition(words[1:])
		return func() bool { return !opposite() }
	}
	for _, c := range w.conditions() {
		if args, ok := match(c.pattern, words); ok {
			return func() bool { return c.holds(args) }
		}
	}
	abort("%q is no condition", strings.Join(words, " "))
	return nil
}

func (w *world) conditions() []condition {
	record := &w.store.record
	// about makes a condition whose first word names a member.
	about := func(pattern string, holds func(m *member, args []string) bool) condition {
		return condition{pattern, func(args []string) bool { return holds(w.member(args[0]), args[1:]) }}
	}
	return []condition{
		{"no leader", func([]string) bool { return record.Leader == ha.Member{} }},
		{"no primary", func([]string) bool { return !slices.ContainsFunc(w.members, (*member).isPrimary) }},
		{"term N", func(args []string) bool { return record.Term == ha.Term(number(args[0])) }},
		{"timeline N", func(args []string) bool { return record.Timeline == ha.Timeline(number(args[0])) }},
		{"epoch N", func(args []string) bool { return record.Epoch == uint64(number(args[0])) }},
		{"floor POSITION", func(args []string) bool { return record.Floor == parsePosition(args[0]) }},
		{"mode MODE", func(args []string) bool { return record.Mode == oneOf(args[0], modes) }},
		{"voters QUORUM...", func(args []string) bool {
			return w.log.quorum(record.Quorum) == strings.Join(args, " ")
		}},
		{"standby cluster", func([]string) bool { return record.Standby }},
		{"upgrade is STAGE", func(args []string) bool { return string(record.Upgrade.Stage) == args[0] }},
		{"POSITION is kept", func(args []string) bool {
			return slices.ContainsFunc(w.kept, func(h ha.History) bool { return h.Contains(parsePosition(args[0])) })
		}},
		{"all is well", func([]string) bool { return w.allIsWell() }},
		{"POSITION is acknowledged", func(args []string) bool {
			commit := parsePosition(args[0])
			if !slices.Contains(w.written, commit) {
				abort("no commit ends at %s", args[0])
			}
			return slices.Contains(w.acknowledged, commit)
		}},
		{"POSITION is archived", func(args []string) bool {
			wanted := parsePosition(args[0])
			return slices.ContainsFunc(w.archived, func(h ha.History) bool { return h.Contains(wanted) })
		}},

		about("NAME leads", func(m *member, _ []string) bool { return m.leads() }),
		about("NAME leads term N", func(m *member, args []string) bool {
			return m.leads() && record.Term == ha.Term(number(args[0]))
		}),
		about("NAME is recorded as leader", func(m *member, _ []string) bool { return record.Leader.Name == m.name }),
		about("NAME is ROLE", func(m *member, args []string) bool { return m.pg.role == oneOf(args[0], roles) }),
		about("NAME follows the source", func(m *member, _ []string) bool {
			return m.pg.streaming && m.pg.upstream.Name == ha.Source
		}),
		about("NAME follows NAME", func(m *member, args []string) bool {
			return m.pg.streaming && m.pg.upstream.Name == w.member(args[0]).name
		}),
		about("NAME has a stand-in", func(m *member, _ []string) bool { return m.pg.standIn }),
		about("NAME holds POSITION", func(m *member, args []string) bool {
			wanted := parsePosition(args[0])
			held := m.heldWAL()
			hasData := !m.spec.Arbiter && m.spool == nil
			return held.wal.Contains(wanted) && (hasData || wanted.LSN > held.oldest)
		}),
		about("NAME has STATE data", func(m *member, args []string) bool {
			return m.volume.Data == oneOf(args[0], dataStates)
		}),
		about("NAME has begun TASK", func(m *member, args []string) bool {
			return m.started[oneOf(args[0], taskKinds)] > 0
		}),
		about("NAME has left", func(m *member, _ []string) bool { return m.agent == nil }),
		about("NAME has cast its ballot", func(m *member, _ []string) bool {
			return m.machine().Status().FencedWAL != nil
		}),
		about("NAME knows term N", func(m *member, args []string) bool {
			return m.machine().Status().Record.Term == ha.Term(number(args[0]))
		}),
		about("NAME suspects", func(m *member, _ []string) bool { return m.machine().Status().Suspects }),
		about("NAME keeps failing", func(m *member, _ []string) bool { return m.machine().Status().Strained }),
		about("NAME says REASON", func(m *member, args []string) bool {
			code := ha.ReasonCode(args[0])
			if (ha.Reason{Code: code}).String() == "" {
				abort("%s is no reason", code)
			}
			return m.machine().Reason().Code == code
		}),
		about("NAME hears that NAME is promoting", func(m *member, args []string) bool {
			status, heard := m.machine().Peer(w.member(args[0]).name)
			return heard && status.Promoting
		}),
		about("NAME has given up the restore", func(m *member, _ []string) bool {
			return m.machine().RestoreFailure() != ""
		}),
	}
}

var (
	modes      = []ha.Mode{ha.ModeQuorum, ha.ModeStrict, ha.ModeAsync}
	roles      = []ha.Role{ha.RoleStopped, ha.RoleStarting, ha.RoleStandby, ha.RolePrimary}
	dataStates = []ha.Data{ha.DataEmpty, ha.DataDirty, ha.DataRecovering, ha.DataReady}
)

func (m *member) isPrimary() bool { return m.pg.role == ha.RolePrimary }

func (m *member) leads() bool { return m.world.store.record.Leader.Name == m.name && m.isPrimary() }

// allIsWell reports whether every member of the spec serves, votes if it may, and has nothing to say.
func (w *world) allIsWell() bool {
	record := &w.store.record
	for _, name := range w.spec.Members {
		m := w.member(name)
		if m.agent == nil || m.agent.task != nil || m.machine().Reason().Code != "" {
			return false
		}
		if m.pg.standIn {
			return false
		}
		status := m.machine().Status()
		votes := record.Quorum.Has(status.Member)
		switch {
		case record.Standby && m.spec.Arbiter:
		case record.Standby && status.Streaming:
		case m.leads():
		case status.Streaming && votes != m.spec.NeverVote:
		default:
			return false
		}
	}
	return true
}

// oneOf keeps a misspelt word from making a condition false, and so its opposite true.
func oneOf[T ~string](word string, allowed []T) T {
	if !slices.Contains(allowed, T(word)) {
		abort("%q is none of %q", word, allowed)
	}
	return T(word)
}

func parsePosition(word string) ha.Position {
	var p ha.Position
	if _, err := fmt.Sscanf(word, "T%d:%d", &p.Timeline, &p.LSN); err != nil {
		abort("%q is not a position such as T1:100: %w", word, err)
	}
	return p
}
