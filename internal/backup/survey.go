package backup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// surveyor lists a storage now and then, to apply the retention and to find holes.
// It works beside the shipping of WAL, which a long listing must not hold up.
type surveyor struct {
	next    time.Time
	running chan surveyed
}

type surveyed struct {
	survey *report.Survey
	err    error
}

func (s *surveyor) hurry() { s.next = time.Time{} }

// collect puts the result of a survey that has ended, if there is one, into status.
func (s *surveyor) collect(status *report.Archive) {
	select {
	case result := <-s.running:
		s.running = nil
		if result.survey != nil {
			status.Survey = result.survey
		}
		status.Untidy = ""
		if result.err != nil {
			status.Untidy = result.err.Error()
		}
		// A locked bucket will say the same in a minute.
		if result.err != nil && (result.survey == nil || !archive.IsRefusal(result.err)) {
			s.next = time.Now().Add(time.Minute)
		}
	default:
	}
}

func (s *surveyor) startIfDue(ctx context.Context, j *job.Job, in archive.Archive, archived ha.History) {
	if s.running != nil || !time.Now().After(s.next) {
		return
	}
	results := make(chan surveyed, 1)
	s.running = results
	s.next = time.Now().Add(time.Hour)
	go func() {
		survey, err := survey(ctx, j, in, archived)
		results <- surveyed{survey, err}
	}()
}

// survey gives a result even if the retention fails.
func survey(ctx context.Context, j *job.Job, in archive.Archive, archived ha.History) (*report.Survey, error) {
	catalogs, err := in.Catalogs(ctx, job.SiblingsOf(in.ID))
	if err != nil {
		return nil, err
	}
	retention := archive.Retention{Count: j.Backup.KeepCount, Age: j.Backup.KeepAge, Verified: j.Verified}
	result := &report.Survey{After: j.Order}
	var expireErr error
	if oldest, found := retention.Oldest(catalogs, time.Now()); found {
		result.Oldest, expireErr = in.Expire(ctx, catalogs, oldest, in.ID)
	}
	if archive.IsRefusal(expireErr) {
		expireErr = fmt.Errorf("the storage keeps what retention would remove, as a locked one does: %w", expireErr)
	}
	for _, c := range catalogs {
		var kept []archive.Backup
		for _, b := range c.Usable() {
			result.Newest = b.Ended
			if c.ID == in.ID && b.ID >= result.Oldest {
				kept = append(kept, b)
			}
		}
		if c.ID == in.ID {
			result.From = archive.RestorableFrom(kept, c.Segments, archived)
		}
	}
	return result, cmp.Or(expireErr, in.RemoveOldMarks(ctx))
}
