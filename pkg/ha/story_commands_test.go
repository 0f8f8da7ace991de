package ha_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// command is one kind of line in a story.
type command struct {
	pattern string
	do      func(args []string)
}

// command carries out the first command whose pattern fits.
func (w *world) command(words []string) {
	for _, c := range slices.Concat(w.sourceCommands(), w.copyCommands(), w.commands()) {
		if args, ok := match(c.pattern, words); ok {
			c.do(args)
			return
		}
	}
	abort("%q is no command", strings.Join(words, " "))
}

func (w *world) commands() []command {
	// each makes a command that does the same to every member that it names.
	each := func(pattern string, do func(m *member)) command {
		return command{pattern, func(names []string) {
			for _, name := range names {
				do(w.member(name))
			}
		}}
	}
	// on makes a command whose first argument names a member.
	on := func(pattern string, do func(m *member, args []string)) command {
		return command{pattern, func(args []string) { do(w.member(args[0]), args[1:]) }}
	}
	return []command{
		{"cluster NAMES...", w.buildCluster},
		{"members NAMES...", w.addMembers},
		{"set SETTINGS...", w.set},
		{"allow loss", func([]string) { w.lossAllowed = true }},

		{"expect CONDITION...", w.expect},
		{"wait until CONDITION...", w.waitUntil},
		{"wait TIME while CONDITION...", w.waitWhile},
		{"wait TIME", w.wait},
		{"quietly COMMAND...", w.quietly},

		each("commit NAME", (*member).commit),
		each("serve a client on NAME", func(m *member) { m.pg.clientAt = w.now }),
		on("commit NAME N times", (*member).commitMany),
		on("ask NAME to switch over", func(m *member, _ []string) { m.ask(ha.Request{}) }),
		on("ask NAME to switch over to NAME", func(m *member, args []string) { m.ask(ha.Request{Candidate: args[0]}) }),
		each("force NAME", func(m *member) { m.ask(ha.Request{Candidate: m.name, Force: true}) }),
		on("restore NAME to POSITION", (*member).stageRestore),
		each("withdraw restore of NAME", (*member).withdrawRestore),
		each("reinitialize NAME", (*member).reinitialize),
		each("restart NAME", func(m *member) { m.machine().Restart(w.now) }),
		each("shut down NAME by hand", (*member).shutDown),
		each("promote NAME by hand", (*member).promoteByHand),
		each("stop NAMES...", func(m *member) { m.machine().Leave(w.now) }),
		each("start NAMES...", (*member).start),

		each("crash NAMES...", (*member).crash),
		each("kill agent NAMES...", (*member).killAgent),
		each("kill postgres NAMES...", func(m *member) { m.pg.stop(ha.ShutdownCrashed) }),
		{"wipe store", func([]string) { w.setRecord(ha.Record{}) }},
		each("wipe NAMES...", func(m *member) { m.replaceVolume(files{}) }),
		each("snapshot NAME", func(m *member) { m.snapshot = new(m.pg.files) }),
		each("roll back data of NAME", (*member).rollBack),
		each("give NAME foreign data", func(m *member) {
			m.replaceFiles(files{systemID: "foreign", span: w.source.span})
		}),
		each("empty data of NAME", func(m *member) { m.replaceFiles(files{}) }),
		each("damage wal of NAME", func(m *member) { m.pg.damaged = true }),
		each("mend wal of NAME", func(m *member) { m.pg.damaged = false }),
		each("recycle wal of NAME", func(m *member) { m.pg.oldest = m.pg.wal.End.LSN }),

		each("isolate NAMES...", (*member).isolate),
		on("cut messages from NAME to NAMES...", func(m *member, to []string) { m.cutOneWay(trafficMessages, to) }),
		on("cut wal from NAME to NAMES...", func(m *member, to []string) { m.cutOneWay(trafficWAL, to) }),
		on("cut NAME from NAMES...", func(m *member, others []string) { m.setCut(others, true) }),
		on("join NAME to NAMES...", func(m *member, others []string) { m.setCut(others, false) }),
		{"heal", w.heal},

		each("lose next write of NAME", func(m *member) { m.losesWrite = true }),
		each("land lost write of NAME", (*member).landLostWrite),
		on("hold NAME ACTIVITY...", func(m *member, args []string) { m.held[parseActivity(args, holdable())] = w.now }),
		on("fail NAME ACTIVITY...", func(m *member, args []string) {
			m.failing[parseActivity(args, fallible())] = true
		}),
		on("release NAME ACTIVITY...", func(m *member, args []string) { m.release(activity(strings.Join(args, " "))) }),
	}
}

func holdable() []activity {
	all := []activity{
		activitySave, activityRead, activityWrite, activityReply, activityDrain,
		activityReload, activityWAL, activityPostgres, activityDisk, activityReplay, activityQuery, activityPort,
	}
	for _, kind := range taskKinds {
		all = append(all, activity(kind), endOf(kind))
	}
	return all
}

func fallible() []activity {
	all := []activity{activitySave, activityDeadline, activityArchive}
	for _, kind := range taskKinds {
		all = append(all, activity(kind))
	}
	return all
}

func parseActivity(words []string, allowed []activity) activity {
	return oneOf(strings.Join(words, " "), allowed)
}

func number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		abort("%q is no number", word)
	}
	return n
}

func duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	if err != nil {
		abort("%q is no time such as 3s", word)
	}
	return d
}

func never() bool { return false }

func (w *world) expect(words []string) {
	w.expectations++
	if holds := w.parseCondition(words); !holds() {
		abort("expected %s", strings.Join(words, " "))
	}
}

func (w *world) waitUntil(words []string) {
	w.expectations++
	if !w.run(longestWait, w.parseCondition(words)) {
		w.noteReasons()
		abort("waited in vain until %s", strings.Join(words, " "))
	}
}

func (w *world) waitWhile(args []string) {
	w.expectations++
	holds := w.parseCondition(args[1:])
	if w.run(duration(args[0]), func() bool { return !holds() }) {
		abort("expected %s all the while", strings.Join(args[1:], " "))
	}
	w.noteReasons()
}

func (w *world) wait(args []string) {
	w.run(duration(args[0]), never)
	w.noteReasons()
}

func (w *world) quietly(words []string) {
	w.command(words)
	w.log.take()
}

func (m *member) commitMany(args []string) {
	for range number(args[0]) {
		// Only the last commit's line is kept.
		m.world.log.take()
		m.commit()
	}
}

// ask does as the agent's API does: it passes on only a request that the machine accepts.
func (m *member) ask(request ha.Request) {
	request.Term = m.machine().Status().Record.Term
	if err := m.machine().Check(request); err != nil {
		m.say("refuses: %v", err)
		return
	}
	m.machine().Ask(request)
}

func (m *member) stageRestore(args []string) {
	m.staged = upTo(m.world.newest.pg.wal, parsePosition(args[0]).LSN)
	m.spec.Restore = m.world.store.record.Restores + 1
	m.machine().SetSpec(m.spec)
	m.machine().Staged(m.spec.Restore)
}

func (m *member) withdrawRestore() {
	m.spec.Restore = 0
	m.machine().SetSpec(m.spec)
}

// reinitialize repeats its request for a while, as the agent does.
func (m *member) reinitialize() {
	asked := m.world.now
	var err error
	m.world.run(5*time.Second, func() bool {
		err = m.machine().Reinitialize(asked, false)
		return !errors.Is(err, ha.ErrUnconfirmed) && !errors.Is(err, ha.ErrBusy)
	})
	if err != nil {
		m.say("refuses: %v", err)
	}
}

// replaceVolume gives a member a new volume, which holds nothing but a data directory.
func (m *member) replaceVolume(with files) {
	if m.agent != nil {
		abort("crash or stop %s before its volume is replaced", m.name)
	}
	m.volume = ha.Volume{}
	m.spool = nil
	m.replaceFiles(with)
}

func (m *member) rollBack() {
	if m.snapshot == nil {
		abort("%s has no snapshot", m.name)
	}
	m.replaceVolume(*m.snapshot)
}

func (m *member) landLostWrite() {
	if m.lostWrite == nil {
		abort("%s has lost no write", m.name)
	}
	m.lostWrite()
	m.lostWrite = nil
}

func (m *member) cutOneWay(kind traffic, to []string) {
	for _, name := range to {
		m.world.cuts[link{kind, m.name, m.world.member(name).name}] = true
	}
}

func (m *member) setCut(others []string, cut bool) {
	w := m.world
	for _, name := range others {
		if name != storeName {
			name = w.member(name).name
		}
		for _, kind := range []traffic{trafficMessages, trafficWAL, trafficOther} {
			w.cuts[link{kind, m.name, name}] = cut
			w.cuts[link{kind, name, m.name}] = cut
		}
	}
	if !cut && slices.Contains(others, storeName) {
		w.notifyWatchers()
	}
}

func (m *member) isolate() {
	others := []string{storeName}
	for _, other := range m.world.members {
		others = append(others, other.name)
	}
	m.setCut(others, true)
}

func (w *world) heal([]string) {
	clear(w.cuts)
	w.notifyWatchers()
}
