package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// historyDelay keeps the write of the history out of the way of the new leader's first writes.
	historyDelay   = 500 * time.Millisecond
	historyTimeout = 5 * time.Second
)

// recordElection logs, counts and stores an election that this member has won.
func (a *Agent) recordElection(ctx context.Context, victory ha.Victory) {
	election := a.describeElection(victory)
	a.logElection(election)
	a.election = &election
	a.metrics.observe(election)
	go func() {
		if retry.Sleep(ctx, historyDelay) != nil {
			return
		}
		pauses := retry.Backoff{First: time.Second, Longest: time.Minute}
		write := func(ctx context.Context) error { return a.appendHistory(ctx, store.Election(election)) }
		_ = retry.Do(ctx, pauses, func() error { return a.pace.Write(ctx, historyTimeout, write) })
	}()
}

func (a *Agent) describeElection(victory ha.Victory) report.Election {
	record := &a.machine.Status().Record
	election := report.Election{
		Format:   report.Format,
		Term:     record.Term,
		Time:     time.Now().UTC(),
		Cause:    string(a.machine.Cause()),
		Epoch:    record.Epoch,
		From:     record.LastLeader.Name,
		To:       a.config.Name,
		Fork:     record.Lineage.End,
		Timeline: record.Timeline,
		Detect:   victory.Detect,
		Fence:    victory.Fence,
		Choose:   victory.Choose,
		Promote:  victory.Promote,
	}
	if victory.OverSource || record.Cause == ha.CauseCopies {
		// No primary was lost, so there was nothing to detect.
		election.Detect = 0
	}
	lastLeader, _ := a.machine.Peer(election.From)
	if lastLeader != nil {
		election.Emptied = lastLeader.Unlogged
	}
	failedOver := !record.Orderly() && !record.Standby && election.From != election.To
	switch {
	case record.Cause == ha.CauseCopies:
		election.RestoredTo = a.describeRestoredPoint(election.Fork)
		election.MayHaveLost = describeLoss(election.Fork, nil)
	case victory.OverSource && victory.Unproven:
		election.MayHaveLost = describeLossAtSource(election.Fork, a.source.lastSeen)
	case victory.OverSource:
	case victory.Unproven:
		election.MayHaveLost = describeLoss(election.Fork, lastLeader)
	case failedOver && a.commitsWithoutWaiting():
		election.MayHaveLost = "the last commits, since synchronous_commit is lowered"
	}
	return election
}

// describeLoss says what an election without proof has put at risk. The last leader's status may be nil.
func describeLoss(fork ha.Position, lastLeader *ha.Status) string {
	loss := "every commit after " + fork.String()
	wasPastFork := lastLeader != nil && lastLeader.End.Timeline == fork.Timeline && lastLeader.End.LSN > fork.LSN
	if wasPastFork {
		loss += fmt.Sprintf(", which is at least %d bytes of WAL", lastLeader.End.LSN-fork.LSN)
	}
	return loss
}

// describeLossAtSource says what the promotion of a standby cluster without proof has put at risk.
func describeLossAtSource(fork ha.Position, seen sourceEnd) string {
	loss := "every commit that the source made after " + fork.String()
	if seen.at.IsZero() {
		return loss
	}
	known := max(0, int64(seen.end.LSN-fork.LSN))
	return fmt.Sprintf("%s: %d bytes of WAL when it last answered, at %s, and all that it has taken since",
		loss, known, seen.at.UTC().Format(time.RFC3339))
}

// commitsWithoutWaiting goes by this member's own synchronous_commit, which the last
// leader has shared if it was declared for the cluster.
func (a *Agent) commitsWithoutWaiting() bool {
	_, lowered := a.reported.Notice(report.SynchronousCommitLowered)
	return lowered
}

func (a *Agent) logElection(election report.Election) {
	level := logrus.InfoLevel
	fields := logrus.Fields{"cause": election.Cause, "from": election.From, "fork": election.Fork.String()}
	for phase, took := range phasesOf(election) {
		fields[phase] = took.String()
	}
	if election.MayHaveLost != "" {
		level = logrus.WarnLevel
		fields["mayHaveLost"] = election.MayHaveLost
	}
	if election.Emptied != "" {
		level = logrus.WarnLevel
		fields["emptied"] = election.Emptied
	}
	a.log(level, "Won the election", fields)
}

// History reads the past elections from the store, oldest first.
func (a *Agent) History(ctx context.Context) ([]report.Election, error) {
	stored, err := store.Read(ctx, &a.pace, historyTimeout, func(ctx context.Context) (store.Elections, error) {
		stored, _, err := store.ReadHistory(ctx, a.config.Store)
		return stored, err
	})
	if err != nil {
		return nil, err
	}
	var history []report.Election
	for _, election := range stored {
		history = append(history, report.Election(election))
	}
	return history, nil
}

func (a *Agent) appendHistory(ctx context.Context, election store.Election) error {
	history, version, err := store.ReadHistory(ctx, a.config.Store)
	if err != nil {
		return err
	}
	if history.Has(election) {
		return nil
	}
	value, err := history.EncodeWith(election)
	if err != nil {
		return err
	}
	a.metrics.storeWrites.Inc()
	_, err = a.config.Store.Swap(ctx, store.History, version, value)
	return err
}
