package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// checkUnused keeps initdb from making an empty cluster beside backups under its name.
// Only tasks call it.
func (a *Agent) checkUnused(ctx context.Context, storages []desired.Storage) error {
	var obstacle *report.Notice
	j := job.Job{Kind: job.CheckUnused, Backup: desired.Backup{Storages: storages}}
	if err := job.Run(ctx, a.config.Archiver, j, func(event job.Event) { obstacle = event.Notice }); err != nil {
		return fmt.Errorf("look for backups under the cluster's name: %w", err)
	}
	a.post(func() {
		a.results.obstacle = obstacle
		a.gatherNotices()
	})
	if obstacle != nil {
		return errors.New(obstacle.Message)
	}
	return nil
}

// readImportNotice looks at the data directory, and so must not run in the loop.
func (a *Agent) readImportNotice() {
	ready, _ := ask(a, func() bool { return a.state.Source != nil && a.machine.Status().Data == ha.DataReady })
	if !ready {
		return
	}
	notice, err := a.server.Site().ImportNotice()
	if err != nil {
		notice = &report.Notice{Reason: report.SourceUnchecked, Warning: true,
			Message: "it is not known whether the source changed during the import: " + err.Error()}
	}
	a.post(func() {
		a.results.imported = notice
		a.gatherNotices()
	})
}

// gatherNotices gives those about the cluster's first data that still hold. It runs in the loop.
func (a *Agent) gatherNotices() {
	status, results := a.machine.Status(), &a.results
	// Only the member that is to run initdb goes on looking at the storages.
	founding := status.Record.SystemID == "" && status.Record.Leader == status.Member
	if !founding || !a.state.Backup.GuardsInitdb(a.state.Source) {
		results.obstacle = nil
	}
	// Taking the source out of the spec is how a person accepts an import.
	if a.state.Source == nil {
		results.imported = nil
	}
	results.notices = nil
	for _, notice := range []*report.Notice{results.obstacle, results.imported} {
		if notice != nil {
			results.notices = append(results.notices, *notice)
		}
	}
}
