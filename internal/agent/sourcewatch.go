package agent

import (
	"context"
	"errors"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// lookPause is the time between two looks at a source's server, and urgentLookPause the same
	// while no WAL comes from it.
	lookPause       = time.Second
	urgentLookPause = 250 * time.Millisecond
	// archiveLookPause is for an archive that is not being followed. Such a look lists all that it holds.
	archiveLookPause = 5 * time.Second
	// archiveLookPatience is how long a demotion waits for that. The look itself goes on.
	archiveLookPatience  = 30 * time.Second
	rewindRehearsalPause = time.Minute
	// successorWait is far longer than the promotion of a site that is ready takes.
	successorWait = 15 * time.Second
)

// sourceWatch is what the loop knows of the cluster's source.
type sourceWatch struct {
	lag lagMeter
	// systemID is the source's, as it last answered.
	systemID string
	lastSeen sourceEnd
	// follows says that it is a Howdah that takes writes.
	follows bool
	// cannotRewind is what the last rehearsal has found.
	cannotRewind string
	// demotedAt is since when the member's WAL has been seen to end at its cluster's demotion.
	demotedAt time.Time
	// wanted is what was asked of watchSource at the last step.
	wanted lookPlan
}

// sourceEnd is where the source's WAL ended at a time.
type sourceEnd struct {
	end ha.Position
	at  time.Time
}

// lookPlan is what the loop wants of the goroutine that looks at the source.
type lookPlan struct {
	// atServer and atArchive are both false if no look is needed.
	atServer, atArchive bool
	order               postgres.LookOrder
	urgent              bool
}

// planLook runs in the loop.
func (a *Agent) planLook() (plan lookPlan) {
	status := a.machine.Status()
	record := &status.Record
	source := a.state.SourceToFollow()
	if a.Arbiter() || source == nil || !record.Standby && !a.state.WantsStandby() {
		return plan
	}
	if source.Storage != nil {
		// The job that follows an archive looks at it too.
		isFollowed := record.Standby && replays(status)
		plan.atArchive = record.SystemID != "" && !isFollowed
		return plan
	}
	leads := record.Standby && status.Member == record.Leader
	founds := record.SystemID == "" && status.Member == record.Leader
	plan.order = postgres.LookOrder{SystemID: record.SystemID, Leads: leads}
	if record.Standby || founds {
		plan.order.Site = record.Cluster
	}
	plan.order.HasData = record.Standby && (status.Data == ha.DataReady || status.Data == ha.DataRecovering)
	plan.order.Rejoined = leads && record.Demoted != ha.Position{} && a.allFollow()
	streamsFromLeader := record.Standby && status.Streaming && a.view.Upstream.Name != ha.Source
	plan.atServer = leads || !streamsFromLeader || a.reinitializes()
	plan.urgent = leads && !status.Streaming
	return plan
}

// allFollow reports whether every member with data takes WAL.
func (a *Agent) allFollow() bool {
	for _, name := range a.members.names {
		status, heard := a.machine.Peer(name)
		if name == a.config.Name {
			status, heard = a.machine.Status(), true
		}
		if !heard || !status.Arbiter && (!status.Streaming || status.Data != ha.DataReady) {
			return false
		}
	}
	return true
}

// steerSourceWatch runs in the loop, after each step.
func (a *Agent) steerSourceWatch() {
	if !a.isAtOwnDemotion() {
		a.source.demotedAt = time.Time{}
	} else if a.source.demotedAt.IsZero() {
		a.source.demotedAt = time.Now()
	}
	if plan := a.planLook(); plan != a.source.wanted {
		a.source.wanted = plan
		wake.Up(a.lookDue)
	}
}

// watchSource looks at the source for as long as the loop wants that.
func (a *Agent) watchSource(ctx context.Context) {
	var next <-chan time.Time
	var rehearsedAt, urgentSince time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.lookDue:
		case <-next:
		}
		plan, _ := ask(a, a.planLook)
		if !plan.urgent {
			urgentSince = time.Now()
		}
		switch {
		case plan.atArchive:
			a.lookAtArchive(ctx)
			next = time.After(archiveLookPause)
		case plan.atServer:
			look := a.lookAtServer(ctx, plan.order)
			if plan.order.Leads && look.HandsOver && look.Primary && time.Since(rehearsedAt) > rewindRehearsalPause {
				rehearsedAt = time.Now()
				refusal := a.server.RehearseRewind(ctx)
				a.post(func() { a.source.cannotRewind = refusal })
			}
			next = time.After(lookPause)
			if plan.urgent && time.Since(urgentSince) < 10*lookPause {
				next = time.After(urgentLookPause)
			}
		default:
			a.server.HangUpOnSource()
			rehearsedAt = time.Time{}
			next = nil
		}
	}
}

func (a *Agent) lookAtServer(ctx context.Context, order postgres.LookOrder) ha.SourceLook {
	began := time.Now()
	look, err := a.server.LookAtSource(ctx, order)
	a.post(func() { a.sawSource(job.Look{SourceLook: look, Reached: began}, err) })
	return look
}

func (a *Agent) lookAtArchive(ctx context.Context) {
	late := time.AfterFunc(archiveLookPatience, func() {
		silence := job.Look{SourceLook: ha.SourceLook{At: clock.Now()}}
		a.post(func() { a.sawSource(silence, errors.New("its archive is still being listed")) })
	})
	j, err := ask(a, func() job.Job { return a.jobFacts().atSource(job.LookAt) })
	var look job.Look
	if err == nil && j.Source.Storage != nil {
		err = job.Run(ctx, a.config.Archiver, j, func(event job.Event) { look = *event.Look })
	}
	late.Stop()
	if err != nil {
		look = job.Look{SourceLook: ha.SourceLook{At: clock.Now()}}
	}
	a.post(func() { a.sawSource(look, err) })
}

// sawSource runs in the loop.
func (a *Agent) sawSource(look job.Look, err error) {
	a.noteFailure(&a.failures.source, "Could not look at the source", err)
	a.machine.SawSource(look.SourceLook)
	a.source.follows = look.Primary && look.HandsOver
	if look.SystemID != "" {
		a.source.systemID = look.SystemID
	}
	if look.SystemID == a.machine.Status().Record.SystemID {
		a.source.lag.saw(look, time.Now().UTC())
		a.source.lastSeen = sourceEnd{look.History.End, look.Reached}
	} else {
		a.source.lag.missed()
	}
}

// sites tells the server which slots to keep for other sites.
func (a *Agent) sites() postgres.Sites {
	status := a.machine.Status()
	record := &status.Record
	if status.Member == record.Leader {
		return postgres.Sites{Leads: true, Follows: record.Standby && status.Streaming && a.source.follows}
	}
	leader, heard := a.machine.Peer(record.Leader.Name)
	if !heard || leader.Member != record.Leader || leader.Record.Term != record.Term {
		return postgres.Sites{}
	}
	return postgres.Sites{Leaders: leader.SiteSlots}
}

func (a *Agent) sourceNotices(self *report.Member) (notices []report.Notice) {
	if !self.Follows || !self.Leads() {
		return nil
	}
	if a.source.cannotRewind != "" {
		message := "a member that has left the source's history would need a whole new copy, and not a rewind: " +
			a.source.cannotRewind
		notices = append(notices, report.Notice{Reason: report.CannotRewind, Message: message})
	}
	if since := a.source.demotedAt; !since.IsZero() && time.Since(since) > max(successorWait, a.usualLag()) {
		const message = "no WAL has come since this cluster was demoted, so it may be that no site takes writes"
		notices = append(notices, report.Notice{Reason: report.NoSuccessor, Message: message, Warning: true})
	}
	return notices
}
