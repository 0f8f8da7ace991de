package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// The machine runs an upgrade from the stop of the old primary to the first commit of the new.
// What comes before and after that takes long, and is done here while the primary serves.

// upgradeWork is one piece of that work. It is stopped as soon as another is wanted.
type upgradeWork struct {
	kind  upgradeWorkKind
	order desired.Upgrade
	// postmaster and revision are those for which a preparation holds.
	postmaster, revision string
	// These are as in the record's Aside, in the work of online.go.
	since     uint64
	publisher ha.Member
	// repeated says that an earlier attempt has been broken off.
	repeated bool
}

type upgradeWorkKind int

const (
	// clearUpgrade is what is done when nothing else is.
	clearUpgrade upgradeWorkKind = iota
	prepareUpgrade
	finishUpgrade
	// These are in online.go.
	publishTables
	watchPublication
	unpublish
	archiveOldWAL
	runMirror
	// This is in import.go.
	runImport
)

// upgradeState belongs to the loop.
type upgradeState struct {
	wanted upgradeWork
	// check is the last one's result.
	check *report.UpgradeCheck
	// prepared is the work that has made this member ready for its order, if any has.
	prepared upgradeWork
	// end is for the machine to record.
	end ha.Upgrade
	// failure is that of the work that follows an upgrade, which is being tried again.
	failure string
	// mirror is the progress of the wanted work, if that is for an online upgrade.
	mirror ha.Mirror
	// importClaim is that of the online import which this member leads.
	importClaim report.ImportClaim
}

// wantedUpgradeWork runs in the loop.
func (a *Agent) wantedUpgradeWork() upgradeWork {
	record := &a.machine.Status().Record
	if work, wanted := a.wantedOnlineWork(record); wanted {
		return work
	}
	order := a.state.Upgrade
	stopped := a.view.Role == ha.RoleStopped
	attempting := record.Upgrade.Stage == ha.UpgradeConverting && record.Upgrade.Order == order.UpgradeOrder
	samePostmaster := stopped || started(a.view) == a.upgrade.prepared.postmaster
	switch {
	case attempting && samePostmaster && a.upgrade.prepared.order == order:
		return a.upgrade.prepared
	case !a.reported.Leads():
		return upgradeWork{postmaster: started(a.view), revision: string(a.view.Role)}
	case record.Upgrade.Stage == ha.UpgradeServing:
		return upgradeWork{kind: finishUpgrade, order: desired.Upgrade{UpgradeOrder: record.Upgrade.Order}}
	case order.OnlyCheck:
		return upgradeWork{kind: prepareUpgrade, order: order}
	case record.Awaits(order.UpgradeOrder) && a.view.Revision == a.revision:
		return upgradeWork{kind: prepareUpgrade, order: order, postmaster: started(a.view), revision: a.revision}
	}
	return upgradeWork{postmaster: started(a.view)}
}

// steerUpgrade runs in the loop, before each step.
func (a *Agent) steerUpgrade() {
	if a.Arbiter() {
		return
	}
	a.machine.UpgradeEnded(a.upgrade.end)
	a.steerMirror()
	wanted := a.wantedUpgradeWork()
	if wanted == a.upgrade.wanted {
		return
	}
	a.upgrade.wanted = wanted
	a.upgrade.prepared = upgradeWork{}
	a.upgrade.failure = ""
	a.upgrade.mirror = ha.Mirror{}
	a.refreshSpec()
	wake.Up(a.upgradeDue)
}

// canRun gives the version to which this member could follow an upgrade.
func (a *Agent) canRun() (version int) {
	if a.Arbiter() {
		return a.state.Upgrade.To
	}
	if !a.view.CanUpgrade {
		return 0
	}
	for _, programs := range a.state.Programs {
		version = max(version, programs.Version)
	}
	return version
}

// keepUpgrading does the wanted work, until ctx ends.
func (a *Agent) keepUpgrading(ctx context.Context) {
	stop := func() {}
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.upgradeDue:
		}
		stop()
		work, err := ask(a, func() upgradeWork { return a.upgrade.wanted })
		if err != nil {
			return
		}
		// A signal from before that question would start the same work anew.
		select {
		case <-a.upgradeDue:
			wake.Up(a.upgradeDue)
			continue
		default:
		}
		working, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			a.doUpgradeWork(working, work)
		}()
		stop = func() {
			cancel()
			<-done
		}
	}
}

func (a *Agent) doUpgradeWork(ctx context.Context, work upgradeWork) {
	switch work.kind {
	case prepareUpgrade:
		a.prepareUpgrade(ctx, work)
	case finishUpgrade:
		a.finishUpgrade(ctx, work)
	case publishTables:
		a.publishTables(ctx, work)
	case watchPublication:
		a.watchPublication(ctx, work)
	case unpublish:
		a.unpublish(ctx, work)
	case archiveOldWAL:
		a.archiveOldWAL(ctx, work)
	case runMirror:
		a.runMirror(ctx, work)
	case runImport:
		a.runImport(ctx, work)
	case clearUpgrade:
		if err := a.server.ClearUpgrade(ctx); err != nil && ctx.Err() == nil {
			a.config.Log.WithError(err).Warn("Could not remove what an upgrade has left")
		}
	}
}

// postResult drops that of work which is no longer wanted.
func (a *Agent) postResult(ctx context.Context, work upgradeWork, take func()) {
	if ctx.Err() != nil {
		return
	}
	a.post(func() {
		if a.upgrade.wanted == work {
			take()
		}
	})
}

func (a *Agent) prepareUpgrade(ctx context.Context, work upgradeWork) {
	order := work.order
	var check report.UpgradeCheck
	if order.OnlyCheck {
		check.Obstacles, _ = ask(a, func() []string { return a.membersLackingPrograms(order.To) })
	}
	if check.Passed() {
		check = a.server.CheckUpgrade(ctx, order)
	}
	check.Order = order.ID
	if check.Passed() && !order.OnlyCheck {
		if err := a.server.PrepareUpgrade(ctx, order.To); err != nil {
			check.Obstacles = []string{err.Error()}
		}
	}
	if !check.Passed() {
		// The cause may be a server that has just stopped, and then this work is about to be withdrawn.
		_ = retry.Sleep(ctx, time.Second)
	}
	a.postResult(ctx, work, func() {
		a.upgrade.check = &check
		switch {
		case order.OnlyCheck:
		case check.Passed():
			a.upgrade.prepared = work
			a.refreshSpec()
		default:
			a.upgrade.end = ha.Upgrade{Order: order.UpgradeOrder, Stage: ha.UpgradeAbandoned, Failure: check.Summary()}
		}
	})
}

// membersLackingPrograms runs in the loop.
func (a *Agent) membersLackingPrograms(to int) (obstacles []string) {
	lacking := slices.DeleteFunc(slices.Clone(a.members.names), func(name string) bool {
		status, _ := a.machine.Peer(name)
		if name == a.config.Name {
			status = a.machine.Status()
		}
		return status != nil && (status.CanRun == to || status.Arbiter)
	})
	if len(lacking) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("members are not known to have the programs of PostgreSQL %d (%s); on each, "+
		"set or correct postgresql.upgrade_bin_dir and send the agent SIGHUP, "+
		"or restart one that an earlier release started",
		to, report.List(lacking))}
}

func (a *Agent) finishUpgrade(ctx context.Context, work upgradeWork) {
	_ = retry.Until(ctx, retry.Every(jobRetryPause), func() bool {
		left, err := a.server.FinishUpgrade(ctx)
		a.postResult(ctx, work, func() {
			a.noteFailure(&a.upgrade.failure, "Could not finish the upgrade yet", err)
			if err == nil {
				a.upgrade.end = ha.Upgrade{Order: work.order.UpgradeOrder, Stage: ha.UpgradeDone, Failure: left}
			}
		})
		return err == nil
	})
}

// describeUpgrade adds to this member's report.
func (a *Agent) describeUpgrade(self *report.Member, record *ha.Record) {
	last := &record.Upgrade
	self.Upgrade = report.Upgrade{
		Order:     last.Order,
		Stage:     last.Stage,
		Attempts:  last.Attempts,
		Failure:   last.Failure,
		Setback:   last.Setback,
		TakenBack: last.TakenBack,
	}
	if last.Stage == ha.UpgradeServing {
		self.Upgrade.Failure = a.upgrade.failure
	}
	self.UpgradeOrder = cmp.Or(a.state.Upgrade.ID, a.state.Online.ID)
	if withdrawn := last.Order.ID != self.UpgradeOrder; withdrawn && last.Stage == ha.UpgradeAbandoned {
		self.Upgrade = report.Upgrade{}
	}
	self.Upgrade.Aside = record.Aside.Members
	self.Upgrade.Published = record.Aside.Published
	if record.Leader == a.machine.Status().Member {
		a.describeSides(&self.Upgrade, record)
	}
	if check := a.upgrade.check; check != nil && check.Order == a.state.Upgrade.ID {
		self.UpgradeCheck = check
	}
	if a.machine.Status().Data == ha.DataReady && !record.OnTrial() && self.Role != report.Aside {
		self.Version = a.view.DataVersion
	}
	self.CanRun = a.machine.Status().CanRun
}

func (a *Agent) upgradeNotices() []report.Notice {
	if a.state.ProgramsFault == "" {
		return nil
	}
	return []report.Notice{{Reason: report.CannotUpgrade, Message: a.state.ProgramsFault, Warning: true}}
}
