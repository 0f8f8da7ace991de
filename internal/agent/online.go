package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/callers"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// This is the SQL of an online upgrade. It is run as the rest of upgrade.go's work is, and
// the machine learns of its progress by Spec.Mirror.

const (
	mirrorRetryPause = time.Second
	// publicationCheck is how soon DDL is noticed while the copy is being made.
	publicationCheck = 5 * time.Second
	// calmBeforeRepeat is the time without DDL after which a further attempt copies.
	// One migration would otherwise use them all up.
	calmBeforeRepeat = 30 * time.Second
)

// wantedOnlineWork runs in the loop.
func (a *Agent) wantedOnlineWork(record *ha.Record) (work upgradeWork, wanted bool) {
	side := &record.Aside
	self := a.machine.Status().Member
	work.since = side.Since
	work.order = desired.Upgrade{UpgradeOrder: record.Upgrade.Order}
	switch stage := record.Upgrade.Stage; {
	case record.Importing && a.reported.Leads():
		work.kind = runImport
		work.postmaster = started(a.view)
	case side.Primary == self && a.machine.Reason().Code == ha.ReasonArchivingLastWAL:
		work.kind = archiveOldWAL
	case side.Primary == self && a.view.Role == ha.RolePrimary:
		work.kind = runMirror
		work.publisher = side.Publisher
		work.postmaster = started(a.view)
	case side.Primary == self:
		// What the last work has said must stand until the machine has acted on it.
		return a.upgrade.wanted, a.upgrade.wanted.since == side.Since
	case !a.reported.Leads() || !side.Published:
		return work, false
	case stage == ha.UpgradePublishing:
		work.kind = publishTables
		work.repeated = record.Upgrade.Attempts > 1
	case stage == ha.UpgradeCopying:
		work.kind = watchPublication
	case !stage.HasTwoSides():
		work.kind = unpublish
	default:
		return work, false
	}
	return work, true
}

// steerMirror runs in the loop, before each step.
func (a *Agent) steerMirror() {
	record := &a.machine.Status().Record
	stage := record.Upgrade.Stage
	if !stage.HasTwoSides() {
		return
	}
	wish := mirror.Wish{Wanted: a.state.Online.Goal.WantsMove(stage)}
	if stage.MovesWriters() {
		wish.Round = record.Aside.Round
		leader, _ := a.machine.Peer(record.Leader.Name)
		wish.Closed = leader != nil && leader.Mirror.Closed == wish.Round
	}
	a.wish.Store(&wish)
}

// mirrorForSpec has a member that is aside say what it does, so that the leader can pass that on.
func (a *Agent) mirrorForSpec(record *ha.Record) ha.Mirror {
	work := a.upgrade.mirror
	if record.Aside.Has(a.config.Name) && work.Doing == "" && a.reported.Message != "" {
		if work.Since != record.Aside.Since {
			work = ha.Mirror{Since: record.Aside.Since}
		}
		work.Doing = a.reported.Message
	}
	return work
}

func (a *Agent) tellMirror(ctx context.Context, work upgradeWork, progress ha.Mirror) {
	progress.Since = work.since
	a.postResult(ctx, work, func() {
		a.upgrade.mirror = progress
		a.refreshSpec()
	})
}

// persist repeats an attempt until that succeeds, or finds the mirror broken.
func (a *Agent) persist(ctx context.Context, work upgradeWork, pause time.Duration, attempt func() error) {
	var logged string
	_ = retry.Until(ctx, retry.Every(pause), func() bool {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return true
		}
		if broken, isBroken := errors.AsType[*mirror.BrokenError](err); isBroken {
			a.config.Log.WithError(err).Warn("The copy can no longer be kept up to date")
			a.tellMirror(ctx, work, ha.Mirror{Broken: broken.Cause, Final: broken.Final})
			return true
		}
		if logged != err.Error() {
			logged = err.Error()
			a.config.Log.WithError(err).Warn("Logical replication for an upgrade or an import cannot go on yet")
		}
		a.tellMirror(ctx, work, ha.Mirror{Doing: fmt.Sprintf("trying again: %.500s", err)})
		return false
	})
}

func (a *Agent) publishTables(ctx context.Context, work upgradeWork) {
	a.tellMirror(ctx, work, ha.Mirror{Doing: "publishing the tables, and waiting for open transactions to end"})
	a.persist(ctx, work, jobRetryPause, func() error {
		after, err := a.server.Publish(ctx, work.order.To)
		if err == nil && work.repeated {
			err = a.awaitCalm(ctx, work)
		}
		if err == nil {
			a.tellMirror(ctx, work, ha.Mirror{Published: after})
		}
		return err
	})
}

// awaitCalm fails if DDL has run meanwhile, but not with a BrokenError, so that the attempt goes on.
func (a *Agent) awaitCalm(ctx context.Context, work upgradeWork) error {
	doing := fmt.Sprintf("waiting for %s without DDL, before the next copy", calmBeforeRepeat)
	a.tellMirror(ctx, work, ha.Mirror{Doing: doing})
	if err := retry.Sleep(ctx, calmBeforeRepeat); err != nil {
		return err
	}
	err := mirror.CheckPublished(ctx, a.server.LocalConfig)
	if broken, isBroken := errors.AsType[*mirror.BrokenError](err); isBroken {
		return errors.New(broken.Cause)
	}
	return err
}

// watchPublication spares a long copy that could not be used.
func (a *Agent) watchPublication(ctx context.Context, work upgradeWork) {
	a.persist(ctx, work, publicationCheck, func() error {
		for retry.Sleep(ctx, publicationCheck) == nil {
			if err := mirror.CheckPublished(ctx, a.server.LocalConfig); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *Agent) unpublish(ctx context.Context, work upgradeWork) {
	a.persist(ctx, work, jobRetryPause, func() error {
		err := mirror.Remove(ctx, a.server.LocalConfig)
		if err == nil {
			a.tellMirror(ctx, work, ha.Mirror{Removed: true})
		}
		return err
	})
}

func (a *Agent) archiveOldWAL(ctx context.Context, work upgradeWork) {
	j, _ := ask(a, func() job.Job {
		record := &a.machine.Status().Record
		// Whatever this member writes from now on belongs in no archive.
		a.results.lastWAL = job.Job{}
		return a.lastWALBeforeUpgrade(record, record.Aside.WAL.End.Timeline)
	})
	j.Site = a.server.Site()
	j.Asked = wal.ControlWritten(a.config.DataDir).UTC()
	a.persist(ctx, work, jobRetryPause, func() error {
		if len(j.Backup.Storages) > 0 {
			if err := job.Run(ctx, a.config.Archiver, a.renewing(j), func(job.Event) {}); err != nil {
				return fmt.Errorf("archive the old version's last WAL: %w", err)
			}
		}
		a.tellMirror(ctx, work, ha.Mirror{Archived: true})
		return nil
	})
}

func (a *Agent) runMirror(ctx context.Context, work upgradeWork) {
	if a.mirrorWork.since != work.since || a.mirrorWork.publisher != work.publisher {
		record, _ := ask(a, func() ha.Record { return a.machine.Status().Record })
		a.mirror = a.newMirror(&record)
		a.mirrorWork = work
	}
	a.mirror.Tell = func(progress ha.Mirror) { a.tellMirror(ctx, work, progress) }
	a.persist(ctx, work, mirrorRetryPause, func() error {
		for {
			if err := a.mirror.Run(ctx); err != nil {
				return err
			}
		}
	})
}

func (a *Agent) newMirror(record *ha.Record) *mirror.Mirror {
	source := a.server.RemoteConfig(record.Aside.Publisher.Name, record.Version(), a.network.Dialer(peer.Session))
	m := &mirror.Mirror{
		Link: mirror.Link{
			Source:    source,
			Target:    a.server.LocalConfig,
			From:      record.Aside.From,
			SocketDir: a.config.RunDir,
		},
		Wish: func() mirror.Wish { return *cmp.Or(a.wish.Load(), &mirror.Wish{}) },
	}
	if !record.Upgrade.Stage.HasMoved() {
		m.Reversible = true
		m.Warm = a.server.Analyze
	}
	return m
}

// lendSession is for the other side, and so only for as long as there is one and this member is its source.
func (a *Agent) lendSession(caller net.Conn) {
	isSource, _ := ask(a, func() bool {
		status := a.machine.Status()
		return status.Record.Aside.Publisher == status.Member && status.Record.Leader == status.Member
	})
	if isSource {
		// A comparison lasts as long as the data is large, and holds the stream of changes up meanwhile.
		callers.LiftDeadlines(caller)
		a.server.LendSession(caller)
	}
}

// describeSides is the leader's account of the side that does not serve.
func (a *Agent) describeSides(upgrade *report.Upgrade, record *ha.Record) {
	side := &record.Aside
	if own := a.upgrade.mirror; own.Since == side.Since && own.Doing != "" {
		upgrade.Doing = own.Doing
	}
	if side.Primary.Name == "" && record.Upgrade.Stage != ha.UpgradeCopying {
		return
	}
	upgrade.Ready = side.Primary.Name != ""
	first := cmp.Or(side.Primary.Name, side.Members[0])
	for _, name := range append([]string{first}, side.Members...) {
		status, heard := a.machine.Peer(name)
		doing := "it is not heard"
		if heard {
			doing = status.Mirror.Doing
		}
		isReady := heard && (status.Mirror.Ready || status.Streaming && status.Data == ha.DataReady)
		upgrade.Ready = upgrade.Ready && isReady
		if upgrade.Doing == "" && doing != "" {
			upgrade.Doing = name + ": " + doing
		}
		if side.Primary.Name == "" {
			return
		}
	}
}
