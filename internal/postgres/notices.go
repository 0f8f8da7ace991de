package postgres

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// notices gives what the upkeep and the surveys have found.
func (s *sightings) notices() []report.Notice {
	notices := slices.Clone(s.durability)
	if s.collations.digest != "" {
		notices = append(notices, s.collations.notice)
	}
	if s.answer.primary && s.unlogged.tables != "" {
		notices = append(notices, report.UnloggedNotice(s.unlogged.tables))
	}
	for _, undone := range s.undone {
		if time.Since(undone.at) < undoneNoticeTime {
			notices = append(notices, undone.notice)
		}
	}
	return notices
}
