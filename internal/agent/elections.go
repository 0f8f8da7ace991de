package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// keptElections bounds the history in the store.
const keptElections = 100

// ErrUnfit wraps the cause for which a request is refused.
var ErrUnfit = errors.New("cannot change the leader")

// Request asks for a change of leader in the current term, and returns the next
// leader once it is a primary. If ctx ends first, the request is withdrawn.
func (a *Agent) Request(ctx context.Context, request ha.Request) (leader string, err error) {
	refusal, err := ask(a, func() error {
		if request.Term != a.reported.Term {
			return errors.New("the term has changed")
		}
		if err := a.machine.Check(request); err != nil {
			return err
		}
		a.asked = request
		a.refreshSpec()
		return nil
	})
	if err != nil {
		return "", err
	} else if refusal != nil {
		return "", fmt.Errorf("%w: %w", ErrUnfit, refusal)
	}
	defer a.post(func() {
		if a.asked == request {
			a.asked = ha.Request{}
		}
	})
	for {
		cluster := a.Cluster()
		at := slices.IndexFunc(cluster.Members, func(p report.Peer) bool { return p.Role == report.Primary })
		if cluster.Self.Term > request.Term && at >= 0 {
			return cluster.Members[at].Name, nil
		}
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("no new leader yet: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// celebrate records an election that this member has won.
func (a *Agent) celebrate(ctx context.Context, victory ha.Victory) {
	record := &a.machine.Status().Record
	election := report.Election{
		Format: report.Format, Term: record.Term, Time: time.Now().UTC(), Cause: string(record.Cause), Epoch: record.Epoch,
		From: record.LastLeader.Name, To: a.config.Name, Fork: record.Lineage.End, Timeline: record.Timeline,
		Detect: victory.Detect, Fence: victory.Fence, Choose: victory.Choose, Promote: victory.Promote,
	}
	level, fields := logrus.InfoLevel, logrus.Fields{
		"cause": election.Cause, "from": election.From, "fork": election.Fork.String(),
		"detect": victory.Detect.String(), "fence": victory.Fence.String(), "choose": victory.Choose.String(), "promote": victory.Promote.String(),
	}
	if victory.Unproven {
		election.MayHaveLost = "every commit after " + election.Fork.String()
		if last, _ := a.machine.Peer(election.From); last != nil && last.End.Timeline == election.Fork.Timeline && last.End.LSN > election.Fork.LSN {
			election.MayHaveLost += fmt.Sprintf(", which is at least %d bytes of WAL", last.End.LSN-election.Fork.LSN)
		}
	} else if a.commitsWithoutWaiting() && !record.Orderly() && !record.Standby && election.From != election.To {
		election.MayHaveLost = "the last commits, since synchronous_commit is lowered"
	}
	if election.MayHaveLost != "" {
		level, fields["mayHaveLost"] = logrus.WarnLevel, election.MayHaveLost
	}
	if last, _ := a.machine.Peer(election.From); last != nil && last.Unlogged != "" {
		election.Emptied = last.Unlogged
		level, fields["emptied"] = logrus.WarnLevel, election.Emptied
	}
	a.log(level, "Won the election", fields)
	a.election = &election
	a.metrics.observe(election)
	go func() {
		for pause := 500 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Minute) {
			time.Sleep(pause)
			if a.appendHistory(ctx, election) == nil {
				return
			}
		}
	}()
}

// commitsWithoutWaiting goes by this member's own synchronous_commit, which the last
// leader has shared if it was declared for the cluster.
func (a *Agent) commitsWithoutWaiting() bool {
	_, lowered := a.reported.Notice(report.SynchronousCommitLowered)
	return lowered
}

// History reads the past elections from the store, oldest first.
func (a *Agent) History(ctx context.Context) ([]report.Election, error) {
	history, _, err := a.readHistory(ctx)
	return history, err
}

func (a *Agent) readHistory(ctx context.Context) (history []report.Election, version store.Version, err error) {
	document, err := a.config.Store.Get(ctx, store.History)
	if err == nil && len(document.Value) > 0 {
		history, err = decodeHistory(document.Value)
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the history: %w", err)
	}
	return history, document.Version, nil
}

// decodeHistory refuses a later format, which would lose fields if it were written back.
func decodeHistory(value []byte) (history []report.Election, err error) {
	err = json.Unmarshal(value, &history)
	for _, election := range history {
		if election.Format > report.Format {
			return nil, fmt.Errorf("it has format %d, and this agent reads %d", election.Format, report.Format)
		}
	}
	return history, err
}

func (a *Agent) appendHistory(ctx context.Context, election report.Election) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	history, version, err := a.readHistory(ctx)
	if err != nil || slices.ContainsFunc(history, func(e report.Election) bool { return e.Time.Equal(election.Time) }) {
		return err
	}
	value, err := json.Marshal(append(history[max(0, len(history)+1-keptElections):], election))
	if err == nil {
		a.metrics.storeWrites.Inc()
		_, err = a.config.Store.Swap(ctx, store.History, version, value)
	}
	return err
}
