package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// detachedNoticeTime is how long status names the subscriptions that a copy has disabled.
const detachedNoticeTime = 15 * time.Minute

// copyState is what the loop knows of a member that has come back on a copy of its volume.
type copyState struct {
	// replay is how the replay of the archive is going, and summary what came of it.
	replay  report.Work
	summary string
	// lastCommit is the time of the last one that the member has replayed.
	lastCommit time.Time
	// detached names the subscriptions that it has disabled as the primary, in a term and at a time.
	detached     []string
	detachedTerm ha.Term
	detachedAt   time.Time
}

// replayArchive is called only by tasks.
func (a *Agent) replayArchive(ctx context.Context, j job.Job) (lastEpoch uint64, err error) {
	j, err = ask(a, func() job.Job {
		j.Backup = a.state.Backup
		return j
	})
	if err != nil || len(j.Backup.Storages) == 0 {
		return 0, err
	}
	defer a.post(func() { a.copied.replay = report.Work{} })
	err = job.Run(ctx, a.config.Archiver, a.renewing(j), func(event job.Event) {
		if event.Replayed == nil {
			a.post(func() { a.copied.replay = *event.Work })
			return
		}
		lastEpoch = event.Replayed.LastEpoch
		a.post(func() { a.copied.summary = event.Replayed.Summary })
	})
	return lastEpoch, err
}

// describeRestoredPoint says where a cluster goes on from that has come back on copies.
func (a *Agent) describeRestoredPoint(end ha.Position) string {
	point := end.String()
	if at := a.copied.lastCommit; !at.IsZero() {
		point += ", whose last commit is of " + at.UTC().Format(time.RFC3339)
	}
	if a.copied.summary != "" {
		point += " (" + a.copied.summary + ")"
	}
	return point
}

// holdsSubscriptions is true in a copy under another name, until its subscriptions are disabled for good.
func (a *Agent) holdsSubscriptions(record *ha.Record) bool {
	return a.residence.renamed && record.Detached != record.Cluster
}

// detachSubscriptions is called before the users are synced, and so before the cluster is ready.
func (a *Agent) detachSubscriptions(ctx context.Context) error {
	record, _ := ask(a, func() *ha.Record {
		record := a.machine.Status().Record
		if !a.holdsSubscriptions(&record) || a.copied.detachedTerm == record.Term {
			return nil
		}
		return &record
	})
	if record == nil {
		return nil
	}
	names, before, err := a.server.DetachSubscriptions(ctx)
	if err != nil {
		return fmt.Errorf("this is a copy under another name: %w", err)
	}
	a.post(func() {
		a.copied.detached = names
		a.copied.detachedTerm = record.Term
		a.copied.detachedAt = time.Now()
		a.machine.SubscriptionsDetached(ha.Position{Timeline: record.Timeline, LSN: before})
	})
	return nil
}

func (a *Agent) copyNotices() []report.Notice {
	if len(a.copied.detached) == 0 || time.Since(a.copied.detachedAt) > detachedNoticeTime {
		return nil
	}
	message := "this is a copy under another name, so these subscriptions are disabled and have no slot: " +
		report.List(a.copied.detached)
	return []report.Notice{{Reason: report.SubscriptionsDisabled, Message: message}}
}
