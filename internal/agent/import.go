package agent

import (
	"context"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// runImport sees an online import to its end, for as long as this member leads.
func (a *Agent) runImport(ctx context.Context, work upgradeWork) {
	importer := &mirror.Import{
		Link: mirror.Link{
			Source:    a.server.ImportConfig,
			Target:    a.server.LocalConfig,
			SocketDir: a.config.RunDir,
			Tell:      func(progress ha.Mirror) { a.tellMirror(ctx, work, progress) },
		},
		CutOver: func() bool {
			wanted, _ := ask(a, func() bool { return a.state.Source != nil && a.state.Source.CutOver })
			return wanted
		},
		Claims: func(id string, databases []string) {
			a.postResult(ctx, work, func() { a.upgrade.importClaim = report.ImportClaim{ID: id, Databases: databases} })
		},
	}
	a.persist(ctx, work, jobRetryPause, func() error {
		err := importer.Run(ctx)
		if err == nil {
			a.tellMirror(ctx, work, ha.Mirror{Removed: true})
		}
		return err
	})
}

// hasImported runs in the loop.
func (a *Agent) hasImported() bool {
	return a.upgrade.wanted.kind == runImport && a.upgrade.mirror.Removed
}

// describeImport gives nil unless an online import lasts.
func (a *Agent) describeImport(record *ha.Record) *report.Import {
	if !record.Importing {
		return nil
	}
	if a.upgrade.wanted.kind != runImport {
		return &report.Import{}
	}
	progress := a.upgrade.mirror
	return &report.Import{
		Ready:   progress.Ready,
		Doing:   progress.Doing,
		Failure: progress.Broken,
		Claim:   a.upgrade.importClaim,
	}
}
