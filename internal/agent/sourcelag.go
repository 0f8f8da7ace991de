package agent

import (
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// lagMeter works out how far a standby cluster is behind its source. It does no I/O.
type lagMeter struct {
	// last is the last look that was answered, at seenAt. answering is false if a later one was not.
	last      job.Look
	seenAt    time.Time
	answering bool
	// goal is a look whose WAL has yet to be replayed, and currentAt the time of the last one whose WAL has been.
	goal      job.Look
	currentAt time.Time
}

// progress is how far a member has come.
type progress struct {
	received, replayed ha.LSN
	// lastCommit is the time of the last one that it has replayed, by the source's clock.
	lastCommit time.Time
	// astray says that the source's positions are not those of the member's history.
	astray bool
}

// has allows for a source that has written only the whole pages of its last record.
func (p progress) has(end ha.LSN) bool {
	onlyPartOfRecordLeft := p.received >= end && end%walPage == 0 && end-p.replayed < largeRecord
	return p.replayed >= end || onlyPartOfRecordLeft
}

func (m *lagMeter) saw(look job.Look, now time.Time) {
	m.last = look
	m.seenAt = now
	m.answering = true
}

func (m *lagMeter) missed() { m.answering = false }

// advance comes before each measure.
func (m *lagMeter) advance(p progress) {
	for _, look := range []job.Look{m.goal, m.last} {
		if !p.astray && !look.Reached.IsZero() && p.has(look.History.End.LSN) {
			m.currentAt = look.Reached
			m.goal = job.Look{}
		}
	}
	if m.goal.Reached.IsZero() && m.last.Reached.After(m.currentAt) {
		m.goal = m.last
	}
}

// measure gives no time for a member that has all of a stream. An archive is itself behind the source.
func (m *lagMeter) measure(p progress, fromArchive bool, now time.Time) report.SourceLag {
	lag := report.SourceLag{End: m.last.History.End, SeenAt: m.seenAt}
	lag.Archive = fromArchive
	lag.Primary = m.last.Primary
	lag.HandsOver = m.last.HandsOver
	end := lag.End.LSN
	if end != 0 && !p.astray && p.replayed != 0 {
		lag.Bytes = new(max(0, int64(end-p.replayed)))
		lag.UnreceivedBytes = new(max(0, int64(end-max(p.received, m.last.Arrived))))
	}
	currentAt := m.currentAt
	if p.lastCommit.After(currentAt) && !p.astray {
		currentAt = p.lastCommit
	}
	switch {
	case lag.Bytes != nil && m.answering && !fromArchive && p.has(end):
		lag.Seconds = new(0.0)
	case !currentAt.IsZero():
		lag.Seconds = new(max(0, now.Sub(currentAt).Round(time.Millisecond).Seconds()))
	}
	return lag
}

func (a *Agent) progress() progress {
	return progress{
		received:   a.view.End.LSN,
		replayed:   a.view.Replayed,
		lastCommit: a.view.ReplayedAt,
		astray:     a.machine.Status().Astray,
	}
}

// sourceLag gives the exact figures.
func (a *Agent) sourceLag() *report.SourceLag {
	lag := a.source.lag.measure(a.progress(), a.followsArchive(), time.Now().UTC())
	if !a.source.lag.answering {
		lag.Failure = a.failures.source
	}
	lag.AtOwnDemotion = a.isAtOwnDemotion()
	if a.trails() {
		lag.DelaySeconds = a.state.Source.Delay.Seconds()
	}
	return &lag
}

func (a *Agent) isAtOwnDemotion() bool {
	record := &a.machine.Status().Record
	return record.Standby && record.Demoted != ha.Position{} && a.view.End == record.Demoted
}

// coarseLag keeps a busy cluster from changing its report all the time.
func coarseLag(exact *report.SourceLag, floor time.Duration) *report.SourceLag {
	lag := *exact
	lag.End = ha.Position{}
	lag.SeenAt = time.Time{}
	if exact.Bytes != nil {
		lag.Bytes = new(coarse(*exact.Bytes))
		lag.UnreceivedBytes = new(coarse(*exact.UnreceivedBytes))
	}
	if exact.Seconds != nil {
		lag.Seconds = new(0.0)
		if behind := time.Duration(*exact.Seconds * float64(time.Second)); behind >= floor {
			lag.Seconds = new(coarseSeconds(behind))
		}
	}
	return &lag
}

// usualLag is the time by which a source that is followed well may be ahead.
func (a *Agent) usualLag() time.Duration {
	if a.followsArchive() {
		return 2 * time.Minute
	}
	return 4 * lookPause
}
