// Package agent runs one member: it feeds package ha with what the store, the
// peers and PostgreSQL say, and carries out its plans.
//
// One goroutine owns the machine. It does no I/O, not even to log, so that
// nothing that hangs can keep a member from killing its primary.
package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/arbiter"
	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/callers"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Agent is one member.
type Agent struct {
	config Config
	engine engine
	// server is the engine, unless this member is an arbiter. Then it is nil.
	server  *postgres.Server
	volume  *volume.Store
	network *peer.Network
	metrics *metrics
	poolers drain.Hub
	events  chan func()
	done    chan struct{}
	changed chan struct{}
	logs    chan logLine
	// These wake the loops of users.go, members.go and jobs.go.
	usersDue, registrationDue, jobsDue chan struct{}
	// feeding is held while an archive's WAL may be laid into pg_wal.
	feeding sync.Mutex
	seeding seeding

	// The rest belongs to the loop.
	machine  *ha.Machine
	state    desired.State
	revision string
	// residence and madeUnder are kept on the volume.
	residence residence
	madeUnder string
	// served is the certificate that PostgreSQL has last been told to load.
	served   desired.KeyPair
	view     postgres.View
	members  directory
	lanes    lanes
	version  store.Version
	storeAt  time.Time
	synced   syncedUsers
	results  results
	election *report.Election
	asked    ha.Request
	reported report.Member
}

// New opens the member's volume, and contacts nobody.
func New(config Config, state desired.State) (*Agent, error) {
	a := &Agent{
		config: config, state: state, revision: state.Revision(),
		events: make(chan func(), 64), done: make(chan struct{}), changed: make(chan struct{}, 1), logs: make(chan logLine, 256),
		usersDue: make(chan struct{}, 1), registrationDue: make(chan struct{}, 1), jobsDue: make(chan struct{}, 1),
		results: results{archives: map[string]report.Archive{}},
	}
	a.poolers.Changed = func() { a.post(func() {}) }
	a.network = &peer.Network{
		Log:    config.Log,
		Admits: a.admits,
		Heard:  func(envelope *peer.Envelope) { a.post(func() { a.hear(envelope) }) },
		Lost:   func(name string) { a.post(func() { a.machine.Lose(name) }) },
	}
	if err := a.network.SetKeys(state.Internal); err != nil {
		return nil, err
	}
	files, saved, err := volume.Open(config.StateDir, config.Name, config.Claim)
	if err != nil {
		return nil, err
	}
	a.residence = settleIn(&saved, config.Home(), config.Address, state.Holder)
	a.madeUnder = saved.MadeUnder
	a.noteOrigin(&saved.Record)
	a.volume, a.members = files, newDirectory(saved.Addresses)
	config.Seed, config.CheckUnused = a.seed, a.checkUnused
	if !state.IsArbiter(config.Name) {
		a.server = postgres.New(config.Config, state)
		a.engine = a.server
	} else if a.engine, err = arbiter.New(config.Config, state); err != nil {
		return nil, errors.Join(err, files.Close())
	}
	a.machine = ha.New(clock.Now(), config.Name, a.spec(&saved.Record), saved.Volume, rand.Uint64)
	if saved.Home != a.residence.home {
		a.machine.SaveAgain()
	}
	a.metrics = newMetrics(a)
	return a, nil
}

// Run returns when the member has left, or when ctx ends. The latter hands
// nothing over, and PostgreSQL goes on serving.
func (a *Agent) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer a.volume.Close()

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", a.metrics.handler())
	routes.HandleFunc("GET "+report.UnloggedRoute, a.serveUnlogged)
	routes.Handle("GET "+drain.Route, &a.poolers)
	a.config.Routes(a, routes)
	web := callers.NewServer(routes)
	go func() { _ = web.Serve(a.network.Listen(ctx, a.config.Listener)) }()

	logged := make(chan struct{})
	go a.writeLogs(logged)
	go a.engine.Run(ctx)
	go a.followStore(ctx)
	if !a.Arbiter() {
		go a.syncUsers(ctx)
		go a.tendJobs(ctx)
	}
	left := a.loop(ctx)
	close(a.done)
	wake.Up(a.jobsDue)
	select {
	case <-logged:
	case <-time.After(time.Second):
	}
	if !left {
		return nil
	}
	succeeded := a.reported.Leader != "" && a.reported.Leader != a.config.Name
	if a.config.Departing != nil && !succeeded {
		a.config.Departing(ctx)
	}
	a.flush(ctx)
	return a.engine.Exit(ctx)
}

func (a *Agent) loop(ctx context.Context) (left bool) {
	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return false
		case event := <-a.events:
			event()
		case <-a.engine.Changed():
		case <-timer.C:
		}
		for len(a.events) > 0 {
			(<-a.events)()
		}
		now := clock.Now()
		if a.view = a.engine.View(); a.view.Role != "" {
			a.machine.Observe(now, a.view.Postgres)
		}
		if a.view.Revision == a.revision {
			a.served = a.state.Server
		}
		if a.view.Terminating {
			a.machine.Leave(now)
		}
		a.restartIfAsked(now)
		if a.poolers.Drained() {
			a.machine.Drained()
		}
		plan := a.machine.Step(now)
		a.carryOut(ctx, plan)
		a.publish()
		a.tellPoolers(plan)
		if plan.Left {
			return true
		}
		timer.Reset(plan.Wake.Sub(now))
	}
}

func (a *Agent) restartIfAsked(now ha.Instant) {
	for _, member := range a.state.Members {
		if member.Name == a.config.Name && member.Restart != "" && member.Restart == started(a.view) {
			a.machine.Restart(now)
		}
	}
}

// post runs an event in the loop, unless that has ended.
func (a *Agent) post(event func()) {
	select {
	case a.events <- event:
	case <-a.done:
	}
}

// ErrStopped is returned by an agent whose Run has returned.
var ErrStopped = errors.New("the agent has stopped")

// ask runs a question in the loop, and waits for the answer.
func ask[T any](a *Agent, question func() T) (answer T, err error) {
	answers := make(chan T, 1)
	a.post(func() { answers <- question() })
	select {
	case answer = <-answers:
		return answer, nil
	case <-a.done:
		return answer, ErrStopped
	}
}

// SetDesired replaces the desired state.
func (a *Agent) SetDesired(state desired.State) error {
	if err := a.network.SetKeys(state.Internal); err != nil {
		return err
	}
	a.engine.SetDesired(state)
	revision := state.Revision()
	a.post(func() {
		// A copy that is under way would end at the old target.
		if was, is := a.state.Source, state.Source; was != nil && a.results.seed.Step != "" && !a.reported.Born && (is == nil || is.Target != was.Target) {
			a.lanes.cancelTask()
		}
		a.state, a.revision = state, revision
		a.refreshSpec()
		wake.Up(a.jobsDue)
		wake.Up(a.usersDue)
	})
	return nil
}

// Leave hands over, stops PostgreSQL and makes Run return.
func (a *Agent) Leave() { a.post(func() { a.machine.Leave(clock.Now()) }) }

// Changed signals that the member's own report has changed.
func (a *Agent) Changed() <-chan struct{} { return a.changed }

// Cluster gives this member's view, which is empty once it has stopped.
func (a *Agent) Cluster() report.Cluster {
	cluster, _ := ask(a, a.describeCluster)
	return cluster
}
