package ha_test

import (
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// defaultRoom lets an arbiter keep ten commits.
const defaultRoom = 10 * commitSize

// splitSettings parts the words such as "mode=async" from the names of members.
func splitSettings(words []string) (names, settings []string) {
	for _, word := range words {
		if strings.Contains(word, "=") {
			settings = append(settings, word)
		} else {
			names = append(names, word)
		}
	}
	return names, settings
}

// addMembers puts empty hosts into the spec, and starts none of them.
func (w *world) addMembers(words []string) {
	names, settings := splitSettings(words)
	for _, name := range names {
		w.members = append(w.members, &member{
			world:   w,
			name:    name,
			spec:    w.spec,
			pg:      server{process: process{role: ha.RoleStopped}, room: defaultRoom},
			held:    map[activity]ha.Instant{},
			waiting: map[activity][]func(){},
			failing: map[activity]bool{},
			started: map[ha.TaskKind]int{},
		})
	}
	all := slices.Concat(w.spec.Members, names)
	w.set(append(settings, "members="+strings.Join(all, ",")))
}

// buildCluster lets the real protocol make a healthy cluster that the first member leads
// in term 1. The story's clock and output begin once it is at rest, with all WAL at firstLSN.
func (w *world) buildCluster(words []string) {
	w.addMembers(words)
	for _, m := range w.members {
		m.start()
	}
	w.waitUntil(strings.Fields("all is well"))
	w.run(time.Second, never)
	w.members[0].pg.wal.End.LSN = firstLSN
	w.run(w.spec.LeaseDuration, never)
	w.expect(strings.Fields("all is well and term 1"))
	// The other site has followed it so far.
	w.source = source{span: w.members[0].pg.span, systemID: w.members[0].pg.systemID}

	for _, m := range w.members {
		clear(m.started)
	}
	w.expectations = 0
	w.log.take()
	w.log.start = w.now
}

// set changes the spec of the members that are named, or else of all.
func (w *world) set(words []string) {
	names, settings := splitSettings(words)
	everyone := len(names) == 0
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		switch {
		case key == "arbiter":
			w.member(value).spec.Arbiter = true
		case key == "from-source":
			w.fromSource = yes(value)
		case key == "source":
			w.source.noHowdah = oneOf(value, []string{"howdah", "other"}) == "other"
		case everyone:
			setSpec(&w.spec, key, value)
			for _, m := range w.members {
				setSpec(&m.spec, key, value)
			}
		default:
			for _, name := range names {
				w.member(name).set(key, value)
			}
		}
	}
	for _, m := range w.members {
		if m.agent != nil {
			m.machine().SetSpec(m.spec)
		}
	}
}

func (m *member) set(key, value string) {
	switch key {
	case "collation":
		m.collation = value
	case "flush":
		m.flushTime = duration(value)
	case "replay-paused":
		m.replayPaused = yes(value)
	case "low-disk":
		m.lowDisk = yes(value)
	default:
		setSpec(&m.spec, key, value)
	}
}

func setSpec(spec *ha.Spec, key, value string) {
	switch key {
	case "members":
		spec.Members = strings.Split(value, ",")
	case "may-hold-data":
		spec.MayHoldData = strings.Split(value, ",")
	case "archives":
		spec.Archives = yes(value)
	case "upgrade":
		spec.CanRun = 18
		spec.Upgrade = ha.UpgradeOrder{}
		if value != "no" {
			spec.Upgrade = ha.UpgradeOrder{ID: value, From: 15, To: 18}
		}
	case "mode":
		spec.Mode = oneOf(value, modes)
	case "acks":
		spec.Acks = number(value)
	case "priority":
		spec.Priority = number(value)
	case "lease":
		spec.LeaseDuration = duration(value)
	case "drain":
		spec.DrainTimeout = duration(value)
	case "paused":
		spec.Paused = yes(value)
	case "standby":
		spec.Standby = yes(value)
	case "never-lead":
		spec.NeverLead = yes(value)
	case "never-vote":
		spec.NeverVote = yes(value)
	case "node":
		spec.Place.Node = value
	case "zone":
		spec.Place.Zone = value
	case "withheld":
		spec.Withheld = yes(value)
	default:
		abort("%q is no setting", key)
	}
}

func yes(word string) bool { return oneOf(word, []string{"yes", "no"}) == "yes" }
