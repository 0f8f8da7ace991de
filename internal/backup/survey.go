package backup

import (
	"context"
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

// tend starts a survey that is due, and takes the result of one that has ended.
func (s *surveyor) tend(ctx context.Context, j *job.Job, in archive.Archive, archived ha.History, account *report.Archive) {
	select {
	case result := <-s.running:
		if s.running, account.Untidy = nil, ""; result.survey != nil {
			account.Survey = result.survey
		}
		if result.err != nil {
			account.Untidy, s.next = result.err.Error(), time.Now().Add(time.Minute)
		}
	default:
	}
	if s.running == nil && time.Now().After(s.next) {
		results := make(chan surveyed, 1)
		s.running, s.next = results, time.Now().Add(time.Hour)
		go func() {
			survey, err := survey(ctx, j, in, archived)
			results <- surveyed{survey, err}
		}()
	}
}

// survey gives a result even if the retention fails.
func survey(ctx context.Context, j *job.Job, in archive.Archive, archived ha.History) (*report.Survey, error) {
	catalogs, err := in.Catalogs(ctx, job.SiblingsOf(in.ID))
	if err != nil {
		return nil, err
	}
	oldest, found := archive.Retention{Count: j.Backup.KeepCount, Age: j.Backup.KeepAge, Verified: j.Verified}.Oldest(catalogs, time.Now())
	result := &report.Survey{After: j.Order}
	var untidy error
	if found {
		if untidy = in.Expire(ctx, catalogs, oldest, in.ID); untidy == nil {
			result.Oldest = oldest.ID
		}
	}
	for _, c := range catalogs {
		var kept []report.Backup
		for _, b := range c.Usable() {
			if result.Newest = b.Ended; c.ID == in.ID && b.ID >= result.Oldest {
				kept = append(kept, b)
			}
		}
		if c.ID == in.ID {
			result.From = archive.RestorableFrom(kept, c.Segments, archived)
		}
	}
	return result, untidy
}
