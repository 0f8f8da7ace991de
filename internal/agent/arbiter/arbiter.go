// Package arbiter carries out the tasks of package ha for a member that runs no
// PostgreSQL. It takes the leader's WAL as a standby would, keeps it in a
// spool, and once fenced gives it to whoever is to lead (listen.go).
package arbiter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/postgres/spool"
	"github.com/howdah-pg/howdah/internal/postgres/stream"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// leastSegments is the room below which an arbiter would be full with no member behind.
const leastSegments = 3

// Arbiter is one member's WAL.
type Arbiter struct {
	name       string
	log        *logrus.Entry
	listeners  []net.Listener
	changed    chan struct{}
	store      *spool.Store
	fileSystem int64

	mutex     sync.Mutex
	state     desired.State
	revision  string
	peers     map[string]postgres.Peer
	startedAt time.Time
	upstream  ha.Upstream
	// receiver is nil while no WAL is taken.
	receiver *stream.Receiver
	// fenced lasts from a fence until the WAL next changes, and is nil otherwise.
	fenced  context.Context
	unfence context.CancelFunc
}

// New reads what the volume holds, opens the port, and contacts nobody.
func New(config postgres.Config, state desired.State) (*Arbiter, error) {
	if _, err := wal.ReadControl(config.DataDir); err == nil {
		return nil, fmt.Errorf("an arbiter keeps no data, but %s holds PostgreSQL's; move it away first",
			config.DataDir)
	}
	var volume unix.Statfs_t
	if err := unix.Statfs(config.StateDir, &volume); err != nil {
		return nil, fmt.Errorf("measure the arbiter's volume: %w", err)
	}
	a := &Arbiter{
		name:       config.Name,
		log:        config.Log,
		changed:    make(chan struct{}, 1),
		fileSystem: int64(volume.Blocks) * volume.Bsize,
	}
	a.SetDesired(state)
	var err error
	a.store, err = spool.Open(filepath.Join(config.StateDir, "arbiter"))
	if err != nil {
		return nil, err
	}
	a.listeners, err = listen(config.ListenHosts, config.Port)
	if err != nil {
		return nil, fmt.Errorf("open the arbiter's port: %w", err)
	}
	return a, nil
}

// Run answers other members until ctx ends.
func (a *Arbiter) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, listener := range a.listeners {
		group.Go(func() { a.accept(ctx, listener) })
	}
	group.Wait()
}

// Changed signals that View may have changed, other than by a little more WAL.
func (a *Arbiter) Changed() <-chan struct{} { return a.changed }

// View describes the arbiter as a standby. It waits for no I/O.
func (a *Arbiter) View() postgres.View {
	held := a.store.Held()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	v := postgres.View{
		Postgres: ha.Postgres{
			Blank:     held.SystemID == "",
			SystemID:  held.SystemID,
			Role:      ha.RoleStopped,
			Shutdown:  ha.ShutdownAsStandby,
			Answered:  clock.Now(),
			End:       held.History().End,
			OldestWAL: held.Oldest,
			Room:      a.room(),
			Upstream:  a.upstream,
			Streaming: a.receiver.Streaming(),
		},
		StartedAt: a.startedAt,
		Revision:  a.revision,
	}
	if !a.startedAt.IsZero() {
		v.Role = ha.RoleStandby
	}
	if held.Anchored {
		v.Replayed = v.End.LSN
		v.Replay.At = v.End.LSN
	}
	return v
}

// room leaves a quarter of the volume to the file system, and to the WAL that
// arrives before the receiver has hung up. The caller holds a.mutex.
func (a *Arbiter) room() ha.LSN {
	if a.state.ArbiterBytes > 0 {
		return ha.LSN(a.state.ArbiterBytes / 4 * 3)
	}
	return ha.LSN(a.fileSystem / 4 * 3)
}

// SetDesired replaces the credentials and the size, for connections from now on.
func (a *Arbiter) SetDesired(state desired.State) {
	revision := state.Revision()
	a.update(func() { a.state, a.revision = state, revision })
}

// SetPeers replaces the other members. The map is not changed afterwards.
func (a *Arbiter) SetPeers(peers map[string]postgres.Peer) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.peers = peers
}

// Do carries out one task. Its error explains a result other than Done.
func (a *Arbiter) Do(ctx context.Context, task ha.Task) (outcome ha.Outcome, err error) {
	switch task.Kind {
	case ha.TaskClone:
		err = a.startOver(ctx, task)
	case ha.TaskFollow:
		a.follow(task)
	case ha.TaskFence:
		outcome.History, err = a.fence()
	case ha.TaskTrim:
		err = a.store.Trim(task.Start)
	case ha.TaskStop:
		a.detach()
		a.update(func() { a.startedAt = time.Time{} })
	default:
		err = errNoServer
	}
	if errors.Is(err, spool.ErrNoRecord) {
		outcome.Result = ha.ResultDamaged
	} else if err != nil {
		outcome.Result = ha.ResultFailed
	}
	return outcome, err
}

var errNoServer = errors.New("an arbiter runs no PostgreSQL")

// Kill fails: there is never a primary here.
func (a *Arbiter) Kill(context.Context) error { return errNoServer }

// SetDeadline fails, as Kill does.
func (a *Arbiter) SetDeadline(context.Context, ha.Instant) error { return errNoServer }

// Exit hangs up on everyone.
func (a *Arbiter) Exit(context.Context) error {
	a.detach()
	return nil
}

// Probe asks another member's PostgreSQL whether it is a primary, until ctx ends.
func (a *Arbiter) Probe(
	ctx context.Context, self ha.Member, member string, interval time.Duration, result func(ha.ProbeAnswer),
) {
	postgres.Probe(ctx, a.dialer(member, postgres.ProbeName(self)), interval, result)
}

// detach ends the taking of WAL, and the giving.
func (a *Arbiter) detach() {
	a.mutex.Lock()
	receiver := a.receiver
	a.mutex.Unlock()
	receiver.Stop()
	a.update(func() {
		a.receiver = nil
		if a.fenced != nil {
			a.unfence()
		}
		a.upstream, a.fenced = ha.Upstream{}, nil
	})
}

func (a *Arbiter) fence() (ha.History, error) {
	a.detach()
	if err := a.store.TruncateToRecord(); err != nil {
		return ha.History{}, err
	}
	a.update(func() { a.fenced, a.unfence = context.WithCancel(context.Background()) })
	return wal.Shorten(a.store.Held().History()), nil
}

func (a *Arbiter) follow(task ha.Task) {
	if task.From != "" {
		a.detach()
		receiver := &stream.Receiver{
			Dial:     a.dialer(task.From, postgres.StandbyName(task.Self)),
			Timeline: task.Timeline,
			Slot:     func() string { return postgres.SlotName(a.name) },
			Sink:     a.store,
			Changed:  func() { wake.Up(a.changed) },
			Log:      a.log.WithField("leader", task.From),
		}
		receiver.Start()
		a.update(func() {
			a.receiver = receiver
			a.upstream = ha.Upstream{Term: task.Term, Name: task.From}
		})
	}
	a.update(func() {
		if a.startedAt.IsZero() {
			a.startedAt = time.Now()
		}
	})
}

// startOver drops all WAL, and prepares to take the leader's.
func (a *Arbiter) startOver(ctx context.Context, task ha.Task) error {
	a.detach()
	leader, err := spool.AskLeader(ctx, a.dialer(task.From, "howdah"), task.Timeline)
	if err != nil {
		return err
	}
	if a.View().Room < leastSegments*leader.SegmentSize {
		return fmt.Errorf("the arbiter's volume must hold at least %d WAL segments of %d MiB",
			leastSegments*4/3, leader.SegmentSize>>20)
	}
	return a.store.Reset(leader, task.Start)
}

func (a *Arbiter) desired() desired.State {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.state
}

func (a *Arbiter) update(change func()) {
	a.mutex.Lock()
	change()
	a.mutex.Unlock()
	wake.Up(a.changed)
}
