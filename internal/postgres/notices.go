package postgres

import (
	"slices"
	"sync"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// settingsFindings is what maintenance has found in the settings that are in force.
type settingsFindings struct {
	mutex              sync.Mutex
	durability         []report.Notice
	logsCancelledWaits bool
}

func (f *settingsFindings) reviewed(durability []report.Notice, logsCancelledWaits bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.durability = durability
	f.logsCancelledWaits = logsCancelledWaits
}

func (f *settingsFindings) durabilityNotices() []report.Notice {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.durability)
}

func (f *settingsFindings) canSeeCancelledWaits() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.logsCancelledWaits
}
