package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/hba"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/postgres/monitor"
	"github.com/howdah-pg/howdah/internal/postgres/usersync"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// syncedUsers is the result of the last whole pass.
type syncedUsers struct {
	term     ha.Term
	revision string
	failures []users.Failure
	notices  []report.Notice
}

// usersPass is what one pass takes from the agent's loop.
type usersPass struct {
	term  ha.Term
	state desired.State
	data  syncer.Data
	// isMirrored is set during an online upgrade.
	isMirrored bool
}

// syncUsers keeps the declared roles and databases while this member leads.
func (a *Agent) syncUsers(ctx context.Context) {
	var pace usersync.Pace
	timer := time.NewTimer(usersync.Interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-a.usersDue:
		}
		timer.Reset(usersync.Interval)
		pass, _ := ask(a, a.beginUsersPass)
		if pass == nil {
			a.usersPasses.End(time.Now(), nil)
			continue
		}
		var result syncer.Result
		config, err := a.server.LocalConfig(postgres.OwnDatabase)
		var unmonitored error
		if err == nil && pass.isMirrored {
			// The other side would otherwise never learn of a grant or an extension.
			delete(config.RuntimeParams, "event_triggers")
		}
		if err == nil {
			err = a.detachSubscriptions(ctx)
		}
		if err == nil {
			unmonitored = monitor.Admit(ctx, config)
			result, err = pass.server(config, a.config.Store).Sync(ctx, hba.WithGuests(pass.state))
		}
		timer.Reset(pace.After(result, cmp.Or(err, unmonitored)))
		failure := cmp.Or(err, unmonitored)
		if _, hasOwnNotice := usersync.Obstacle(err); hasOwnNotice {
			failure = nil
		}
		a.usersPasses.End(time.Now(), trouble.Refusal(failure))
		a.post(func() { a.synced = pass.outcome(a.synced, result, err) })
	}
}

// beginUsersPass gives nil unless this member is the primary.
func (a *Agent) beginUsersPass() *usersPass {
	if a.reported.Role != report.Primary {
		return nil
	}
	record := &a.machine.Status().Record
	return &usersPass{
		term:  a.reported.Term,
		state: a.state,
		data:  syncer.Data{Cluster: record.Cluster + "/" + record.SystemID, Restores: record.Restores},

		isMirrored: record.Upgrade.Stage.HasTwoSides(),
	}
}

// declared is false for a member that has a Patroni file, which declares no users.
func (p *usersPass) declared() bool { return p.state.Edition.Generation > 0 }

func (p *usersPass) server(config *pgx.ConnConfig, documents store.Store) *syncer.Server {
	// The agent's commits wait for no standby.
	server := &syncer.Server{
		Config: config, ManagesSelf: true, MayLoseCommits: true,
		Data: p.data, Edition: p.state.Edition,
	}
	if p.declared() {
		server.Memory = &usersync.StoreMemory{Store: documents}
		server.Witness = p.state.Replication.Name
	}
	return server
}

// outcome gives what to report after the pass. One that did not finish leaves the last result.
func (p *usersPass) outcome(last syncedUsers, result syncer.Result, err error) syncedUsers {
	if obstacle, lasting := usersync.Obstacle(err); lasting {
		return syncedUsers{term: p.term, notices: []report.Notice{obstacle}}
	}
	if err != nil {
		return last
	}
	synced := syncedUsers{term: p.term, revision: usersync.Revision(p.state.Users), failures: result.Failures}
	if p.declared() {
		synced.notices = usersync.Notices(result.Findings)
	}
	return synced
}
