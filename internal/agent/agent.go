// Package agent runs one member: it feeds package ha with what the store, the
// peers and PostgreSQL say, and carries out its plans.
//
// One goroutine, the loop, owns the machine. It does no I/O, not even to log, so that
// nothing that hangs can keep a member from killing its primary. Other goroutines
// reach it through post and ask, in loop.go.
package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/arbiter"
	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/agent/runner"
	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/callers"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// lastLogsLimit is how long an agent that stops waits for a log that is not being read.
const lastLogsLimit = time.Second

// Agent is one member.
type Agent struct {
	config Config
	engine engine
	// server is the engine, unless this member is an arbiter. Then it is nil.
	server  *postgres.Server
	volume  *volume.Store
	network *peer.Network
	metrics *metrics
	runner  *runner.Runner
	poolers drain.Hub
	pace    store.Pace
	// storeWrites follows the rehearsals of a write to the store, and usersPasses the syncing of users.
	storeWrites, usersPasses trouble.Tracker

	// events are run by the loop, and done is closed when that has ended.
	events chan func()
	done   chan struct{}
	logs   chan logLine
	// changed is signalled when the member's report changes.
	changed chan struct{}
	// These wake the goroutines of users.go, registration.go, jobs.go, sourcewatch.go, upgrade.go and upgrade_tidy.go.
	usersDue, registrationDue, jobsDue, lookDue, upgradeDue, tidyDue chan struct{}

	// fetchingWAL is held while an archive's WAL may be laid into pg_wal. A fence takes it
	// too, since no WAL may arrive after a fence.
	fetchingWAL sync.Mutex
	// seedFailure belongs to the machine's tasks, of which one runs at a time.
	seedFailure seedFailure
	// mirror belongs to the work of upgrade.go, of which one piece runs at a time. It was made for
	// mirrorWork, and reads wish.
	mirror     *mirror.Mirror
	mirrorWork upgradeWork
	wish       atomic.Pointer[mirror.Wish]

	loopState
}

// loopState is what only the loop may read or write.
type loopState struct {
	machine *ha.Machine
	// state is the desired state, and revision its digest.
	state    desired.State
	revision string
	// residence and madeUnder are kept on the volume.
	residence residence
	madeUnder string
	// served is the certificate that PostgreSQL has last been told to load.
	served desired.KeyPair
	// view is the engine's latest observation.
	view        postgres.View
	postmasters postmasters
	backlog     backlog
	members     directory
	inFlight    inFlight
	failures    failures
	lastStore   storeContact
	synced      syncedUsers
	results     jobResults
	firstData   firstDataNotices
	source      sourceWatch
	copied      copyState
	upgrade     upgradeState
	// election is the last one that this member has won.
	election   *report.Election
	operations operations
	reported   report.Member
}

// New opens the member's volume, and contacts nobody.
func New(config Config, state desired.State) (*Agent, error) {
	a := &Agent{
		config:          config,
		events:          make(chan func(), 64),
		done:            make(chan struct{}),
		logs:            make(chan logLine, 256),
		changed:         make(chan struct{}, 1),
		usersDue:        make(chan struct{}, 1),
		registrationDue: make(chan struct{}, 1),
		jobsDue:         make(chan struct{}, 1),
		lookDue:         make(chan struct{}, 1),
		upgradeDue:      make(chan struct{}, 1),
		tidyDue:         make(chan struct{}, 1),
	}
	a.state = state
	a.revision = state.Revision()
	a.operations.assigned = state.Assigned()
	a.results.archives = map[string]report.Archive{}
	// Any event makes the loop take a step, in which it looks at the poolers.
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
	a.volume = files
	a.residence = settleIn(&saved, config.Home(), config.Address, state.Holder)
	a.residence.noteName(&saved, config.FullName, state.Holder)
	a.madeUnder = saved.MadeUnder
	a.noteOrigin(&saved.Record)
	a.members = newDirectory(saved.Addresses)

	if err := a.openEngine(); err != nil {
		return nil, errors.Join(err, files.Close())
	}
	if !a.Arbiter() {
		// A primary that runs must not be opened for a moment.
		a.server.SetImporting(saved.Record.Importing)
	}
	a.machine = ha.New(clock.Now(), config.Name, a.spec(&saved.Record), saved.Volume, rand.Uint64)
	if saved.Home != a.residence.home || saved.FullName != config.FullName {
		a.machine.SaveAgain()
	}
	a.metrics = newMetrics(a)
	a.runner = runner.Open(filepath.Join(config.StateDir, ledgerFile), a, config.Log)
	return a, nil
}

func (a *Agent) openEngine() error {
	config := a.config.Config
	config.Seed = a.seed
	config.RunJob = a.runForTask
	config.ReplayArchive = a.replayArchive
	config.CheckUnused = a.checkUnused
	if !a.state.IsArbiter(config.Name) {
		config.DialAgent = a.network.Dialer(peer.WAL)
		config.DialForUpgrade = a.network.Dialer(peer.Upgrade)
		a.server = postgres.New(config, a.state)
		a.network.Services = map[peer.Service]func(net.Conn){
			peer.WAL:     a.server.GiveWAL,
			peer.Upgrade: a.server.GiveForUpgrade,
			peer.Session: a.lendSession,
		}
		a.engine = a.server
		return nil
	}
	keeper, err := arbiter.New(config, a.state)
	if err != nil {
		return err
	}
	a.engine = keeper
	return nil
}

// Run returns when the member has left, or when ctx ends. The latter hands
// nothing over, and PostgreSQL goes on serving.
func (a *Agent) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer a.volume.Close()

	a.serveHTTP(ctx)
	logged := make(chan struct{})
	go a.writeLogs(logged)
	go a.engine.Run(ctx)
	go a.watchStore(ctx)
	go a.keepRegistered(ctx)
	go a.keepRehearsingStore(ctx)
	go a.keepVolumeFiles(ctx)
	go a.runner.Run(ctx)
	if !a.Arbiter() {
		go a.syncUsers(ctx)
		go a.keepJobsRunning(ctx)
		go a.watchSource(ctx)
		go a.keepUpgrading(ctx)
		go a.keepTidying(ctx)
	}

	left := a.loop(ctx)
	close(a.done)
	// This makes keepJobsRunning find that the loop has ended, and stop its jobs.
	wake.Up(a.jobsDue)
	select {
	case <-logged:
	case <-time.After(lastLogsLimit):
	}
	if !left {
		return nil
	}

	anotherLeads := a.reported.Leader != "" && a.reported.Leader != a.config.Name
	if a.config.Departing != nil && !anotherLeads {
		a.config.Departing(ctx)
	}
	a.archiveLastWAL(ctx)
	return a.engine.Exit(ctx)
}

// serveHTTP serves the peers, the metrics and the host's routes until ctx ends.
func (a *Agent) serveHTTP(ctx context.Context) {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", a.metrics.handler())
	routes.HandleFunc("GET "+report.UnloggedRoute, a.serveUnlogged)
	routes.Handle("GET "+drain.Route, &a.poolers)
	a.config.Routes(a, routes)
	web := callers.NewServer(routes)
	go func() { _ = web.Serve(a.network.Listen(ctx, a.config.Listener)) }()
}

// SetDesired replaces the desired state.
func (a *Agent) SetDesired(state desired.State) error {
	if err := a.network.SetKeys(state.Internal); err != nil {
		return err
	}
	a.engine.SetDesired(state)
	revision := state.Revision()
	a.post(func() {
		if a.seedsTowardsOtherTarget(state.Source) {
			a.inFlight.cancelTask()
		}
		a.forgetFailureOfOtherSource(state.Source)
		a.state = state
		a.revision = revision
		a.operations.assigned = state.Assigned()
		a.refreshSpec()
		wake.Up(a.jobsDue)
		wake.Up(a.usersDue)
		wake.Up(a.lookDue)
	})
	return nil
}

// Leave hands over, stops PostgreSQL and makes Run return.
func (a *Agent) Leave() { a.post(func() { a.machine.Leave(clock.Now()) }) }

// Changed signals that the member's own report has changed.
func (a *Agent) Changed() <-chan struct{} { return a.changed }

// Report gives this member's own, with the rounded figures that are fit to be stored.
func (a *Agent) Report() report.Member {
	self, _ := ask(a, a.describeSelf)
	return self
}

// Cluster gives this member's view, which is empty once it has stopped.
func (a *Agent) Cluster() report.Cluster {
	cluster, _ := ask(a, a.describeCluster)
	return cluster
}
