package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// tidyPlan says which remains of an upgrade can go.
type tidyPlan struct {
	// former is set once the member serves on data for which there is no way back.
	former bool
	// lastWAL, unless it is zero, first archives the end of the old version's WAL.
	lastWAL job.Job
	kit     bool
}

// planTidying runs in the loop.
func (a *Agent) planTidying() (plan tidyPlan) {
	status := a.machine.Status()
	record := &status.Record
	last := &record.Upgrade
	if last.Stage == "" || last.Stage == ha.UpgradeConverting || record.OnTrial() {
		return plan
	}
	plan.former = status.Data == ha.DataReady && (status.Role == ha.RolePrimary || status.Streaming)
	if record.Upgraded() && last.By.Name == a.config.Name && len(a.state.Backup.Storages) > 0 {
		plan.lastWAL = a.lastWALBeforeUpgrade(record, last.OldWAL.End.Timeline)
	}
	plan.kit = plan.former
	for _, name := range a.members.names {
		peer, heard := a.machine.Peer(name)
		mayNeedKit := !heard || peer.Data == ha.DataFormer || peer.Record.Term != record.Term
		if name != a.config.Name && mayNeedKit && record.Upgraded() {
			plan.kit = false
		}
	}
	return plan
}

// lastWALBeforeUpgrade gives a job that is yet to be told where the old version's data is.
func (a *Agent) lastWALBeforeUpgrade(record *ha.Record, timeline ha.Timeline) job.Job {
	return job.Job{
		Kind:     job.Flush,
		Backup:   a.state.Backup,
		Archive:  job.ArchiveOf(&ha.Record{Cluster: record.Cluster, Epoch: record.Upgrade.OldEpoch}),
		Timeline: timeline,
	}
}

// keepTidying removes what an upgrade has left, until ctx ends.
func (a *Agent) keepTidying(ctx context.Context) {
	var again <-chan time.Time
	var failure string
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.tidyDue:
		case <-again:
		}
		again = nil
		plan, _ := ask(a, a.planTidying)
		err := a.tidy(ctx, plan)
		if err == nil || ctx.Err() != nil {
			continue
		}
		again = time.After(jobRetryPause)
		if err.Error() != failure {
			failure = err.Error()
			a.config.Log.WithError(err).Warn("Could not remove the data from before the upgrade yet")
		}
	}
}

func (a *Agent) tidy(ctx context.Context, plan tidyPlan) error {
	if plan.kit {
		if err := a.server.RemoveKit(); err != nil {
			return err
		}
	}
	if !plan.former {
		return nil
	}
	dir, err := a.server.FormerDir()
	if err != nil || dir == "" {
		return err
	}
	// A removal that was cut short may have left too little to read, and came after the archiving.
	if _, unreadable := wal.Open(dir); plan.lastWAL.Kind != "" && unreadable == nil {
		j := plan.lastWAL
		j.Site.DataDir = dir
		j.Asked = wal.ControlWritten(dir).UTC()
		if err := job.Run(ctx, a.config.Archiver, j, func(job.Event) {}); err != nil {
			return fmt.Errorf("archive the old version's last WAL: %w", err)
		}
	}
	return a.server.RemoveFormer()
}
