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

// firstDataNotices are those about how a cluster gets its first data.
type firstDataNotices struct {
	// obstacle is why initdb does not run, and imported what an import has left to say.
	obstacle, imported *report.Notice
}

func (n firstDataNotices) all() []report.Notice {
	var notices []report.Notice
	for _, notice := range []*report.Notice{n.obstacle, n.imported} {
		if notice != nil {
			notices = append(notices, *notice)
		}
	}
	return notices
}

// checkUnused keeps initdb from making an empty cluster beside backups under its name.
// Only tasks call it.
func (a *Agent) checkUnused(ctx context.Context, backup desired.Backup) error {
	var obstacle *report.Notice
	j := job.Job{Kind: job.CheckUnused, Backup: backup}
	if err := job.Run(ctx, a.config.Archiver, j, func(event job.Event) { obstacle = event.Notice }); err != nil {
		return fmt.Errorf("look for backups under the cluster's name: %w", err)
	}
	a.post(func() {
		a.firstData.obstacle = obstacle
		a.dropOutdatedNotices()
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
		a.firstData.imported = notice
		a.dropOutdatedNotices()
	})
}

// dropOutdatedNotices runs in the loop.
func (a *Agent) dropOutdatedNotices() {
	status := a.machine.Status()
	// Only the member that is to run initdb goes on looking at the storages.
	founding := status.Record.SystemID == "" && status.Record.Leader == status.Member
	if !founding || !a.state.Backup.GuardsInitdb(a.state.Source) {
		a.firstData.obstacle = nil
	}
	// Taking the source out of the spec is how a person accepts an import.
	if a.state.Source == nil {
		a.firstData.imported = nil
	}
}
