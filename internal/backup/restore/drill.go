package restore

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Drill carries out a job of that kind. The site's data directory must not exist yet.
func Drill(ctx context.Context, j job.Job, meter *job.Meter) (report.Backup, error) {
	site, drill := j.Site, j.Drill
	storage := j.Storage(drill.Storage)
	if storage.Name == "" {
		return report.Backup{}, errors.New("the drill is no longer asked for")
	}
	if err := os.Mkdir(site.DataDir, 0o700); err != nil {
		return report.Backup{}, err
	}
	j.Source = desired.Source{Storage: &storage, Target: desired.Target{Archive: drill.Archive}}
	j.Tablespaces = job.Tablespaces{DataDir: site.DataDir, Gathered: true}
	j.Renew = j.Storage
	restored, err := (&restorer{job: j, meter: meter, thorough: true}).run(ctx)
	// A failure names the backup too, if one had been chosen.
	backup := restored.Report()
	if err != nil {
		return backup, err
	}
	s, err := newScratch(site)
	if err != nil {
		return backup, err
	}
	defer s.close()
	meter.Begin("checking the data")
	return backup, s.check(ctx, drill)
}

func (s *scratch) check(ctx context.Context, drill desired.Drill) error {
	if err := s.openRestored(ctx); err != nil {
		return err
	}
	var amcheck bool
	const hasAmcheck = "SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'amcheck')"
	if err := s.conn.QueryRow(ctx, hasAmcheck).Scan(&amcheck); err != nil {
		return fmt.Errorf("look for amcheck: %w", err)
	}
	if amcheck {
		err := s.runProgram(ctx, "pg_amcheck", "--all", "--install-missing", "--jobs=2",
			"--maintenance-db="+s.maintenance())
		if err != nil {
			return err
		}
	}
	if drill.Query == "" {
		return nil
	}
	// It is the user's own, so it gets the database's own settings.
	conn, err := pgx.Connect(ctx, s.conninfo(drill.Database, ""))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var holds bool
	if err := conn.QueryRow(ctx, drill.Query).Scan(&holds); err != nil {
		return fmt.Errorf("the query, which must give one boolean: %w", err)
	}
	if !holds {
		return errors.New("the query gave false")
	}
	return nil
}
