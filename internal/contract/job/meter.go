package job

import (
	"fmt"
	"sync"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Meter tells of a job's progress, in steps of five percent.
type Meter struct {
	Tell func(Event)

	mutex sync.Mutex
	work  report.Work
	// waitsFor is the failure of a storage that the step waits for, or nil.
	waitsFor error
}

func (m *Meter) tell() {
	work := m.work
	if m.waitsFor != nil {
		work.Step = fmt.Sprintf("waiting for the storage, to go on %s: %.400s", work.Step, m.waitsFor)
	}
	m.Tell(Event{Work: &work})
}

// Begin starts a step.
func (m *Meter) Begin(format string, args ...any) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.work = report.Work{Step: fmt.Sprintf(format, args...)}
	m.tell()
}

// Advance says how far the step has come.
func (m *Meter) Advance(done, total int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if percent := int32(min(done*20/max(total, 1), 19) * 5); percent > m.work.Percent {
		m.work.Percent = percent
		m.tell()
	}
}

// Waiting says why the step waits for its storage, or with nil that it goes on.
func (m *Meter) Waiting(why error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.waitsFor = why
	m.tell()
}

// Finish names the backup that the job made or restored.
func (m *Meter) Finish(backup report.Backup) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.work.Percent, m.work.Backup = 100, &backup
	m.waitsFor = nil
	m.tell()
}
