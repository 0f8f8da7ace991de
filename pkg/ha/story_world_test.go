package ha_test

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// tick is how far the clock moves at a time. A task takes one tick. Messages,
	// saves and calls to the store take no time, and arrive in the order they were sent.
	tick = 50 * time.Millisecond
	// longestWait bounds "wait until".
	longestWait = time.Minute
	// mostEventsInATick catches members that answer each other for ever.
	mostEventsInATick = 10000
)

// world is everything around the members' machines. Nothing in it is random, and
// nothing goes wrong in it unless the story says so.
type world struct {
	// archive is the WAL that has been archived.
	archive ha.History
	now     ha.Instant
	queue   []func()
	members []*member
	store   store
	cuts    map[link]bool
	log     eventLog
	// spec is what a member that is added begins with.
	spec ha.Spec
	// serial makes ids unique.
	serial uint64

	// With fromSource, an ordinary cluster begins as a copy of the source too.
	source     source
	fromSource bool
	// farewells are those of both sites, and kept is the WAL that members have kept before a rewind.
	farewells []ha.Position
	kept      []ha.History
	// archived is the WAL that members have archived for a restore in place.
	archived []ha.History

	// written are all commits, and acknowledged those that clients rely on.
	written, acknowledged []ha.Position
	// newest is the member that has opened as a primary in the highest term.
	newest      *member
	newestTerm  ha.Term
	timelines   []ha.Timeline
	lossAllowed bool

	expectations int
}

// link is one direction of one kind of traffic.
type link struct {
	traffic  traffic
	from, to string
}

type traffic int

const (
	trafficMessages traffic = iota
	trafficWAL
	// trafficOther is probes, copies and calls to the store.
	trafficOther
)

func newWorld() *world {
	start := ha.Instant(time.Second)
	return &world{
		now:  start,
		cuts: map[link]bool{},
		log:  eventLog{start: start},
		source: source{
			span:     span{wal: ha.History{End: ha.Position{Timeline: 1, LSN: firstLSN}}},
			systemID: sourceID,
			primary:  true,
		},
		spec: ha.Spec{
			Mode:           ha.ModeQuorum,
			Acks:           1,
			FailureTimeout: 2 * time.Second,
			LeaseDuration:  4 * time.Second,
		},
	}
}

func (w *world) member(name string) *member {
	at := slices.IndexFunc(w.members, func(m *member) bool { return m.name == name })
	if at < 0 {
		abort("there is no member %s", name)
	}
	return w.members[at]
}

func (w *world) reaches(kind traffic, from, to *member) bool {
	return from.powered && to.powered && !w.cuts[link{kind, from.name, to.name}]
}

// random stands in for a source of random numbers. ha.NewID drops the low bits.
func (w *world) random() uint64 {
	w.serial++
	return w.serial << 14
}

func (w *world) soon(event func()) { w.queue = append(w.queue, event) }

// run lets time pass. It stops early, between any two events, once done reports true.
func (w *world) run(length time.Duration, done func() bool) (stoppedEarly bool) {
	end := w.now.Add(length)
	for events := 0; !done(); events++ {
		switch {
		case events > mostEventsInATick:
			abort("the members never come to rest")
		case len(w.queue) > 0:
			event := w.queue[0]
			w.queue = w.queue[1:]
			event()
		case w.now >= end:
			return false
		default:
			events = 0
			w.advance()
		}
	}
	return true
}

func (w *world) advance() {
	w.now = w.now.Add(tick)
	for _, m := range w.members {
		w.soon(m.tickServer)
	}
	w.soon(w.replicate)
	for _, m := range w.members {
		if m.agent != nil {
			m.agent.deliver(m.agent.tick)
		}
	}
}

// noteOpened checks what must hold whenever a primary opens, in every story.
func (w *world) noteOpened(m *member, term ha.Term) {
	if term < w.newestTerm {
		return
	}
	timeline := m.pg.wal.End.Timeline
	if term > w.newestTerm && slices.Contains(w.timelines, timeline) {
		abort("%s opens on timeline %d, which has been used before", m.name, timeline)
	}
	w.timelines = append(w.timelines, timeline)
	w.newest, w.newestTerm = m, term
	w.checkCommits()
}

// checkCommits ends a story in which the newest primary lacks an acknowledged commit,
// unless the story has allowed that.
func (w *world) checkCommits() {
	var kept []ha.Position
	for _, commit := range w.acknowledged {
		switch {
		case w.newest.pg.wal.Contains(commit):
			kept = append(kept, commit)
		case w.lossAllowed:
			w.newest.say("lacks %s, which was acknowledged", position(commit))
		default:
			abort("%s lacks %s, which was acknowledged", w.newest.name, position(commit))
		}
	}
	w.acknowledged = kept
}
