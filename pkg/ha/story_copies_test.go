package ha_test

import "github.com/howdah-pg/howdah/pkg/ha"

// volumeCopy is a snapshot of a whole volume.
type volumeCopy struct {
	volume ha.Volume
	files  files
	// torn says that its data is from a later moment than its WAL.
	torn bool
}

func (w *world) copyCommands() []command {
	each := func(pattern string, do func(m *member)) command {
		return command{pattern, func(names []string) {
			for _, name := range names {
				do(w.member(name))
			}
		}}
	}
	return []command{
		each("copy volume of NAMES...", func(m *member) {
			m.copied = &volumeCopy{volume: m.volume, files: m.pg.files}
		}),
		each("tear copy of NAME", func(m *member) { m.copied.torn = true }),
		each("put on a copy NAMES...", (*member).putOnCopy),
		each("archive wal of NAME", func(m *member) { w.archive = m.pg.wal }),
	}
}

func (m *member) putOnCopy() {
	if m.copied == nil {
		abort("the volume of %s has not been copied", m.name)
	}
	m.replaceVolume(m.copied.files)
	m.volume = m.copied.volume
	m.volume.ID = ""
	m.volume.CopyOf = m.volume.Record.Cluster
}

func (a *agent) replayArchive(task ha.Task) ha.Outcome {
	a.follow(task)
	archive := a.world.archive
	if archive.End.After(a.pg.wal.End) && archive.Contains(a.pg.wal.End) {
		a.say("replays the archive up to %s", position(archive.End))
		a.pg.wal = archive
	}
	if a.copied.torn {
		a.say("finds its data ahead of its WAL")
		return ha.Outcome{Result: ha.ResultDamaged}
	}
	return ha.Outcome{}
}
