package standalone

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

const (
	// refreshInterval is how often things are looked at when nothing asks for it.
	refreshInterval = 30 * time.Second
	// startLimit is how long a member that has copies of the shared documents waits for the store.
	startLimit = 300 * time.Millisecond
	// retryPause is the time between two attempts at a request that has failed.
	retryPause = 250 * time.Millisecond
)

// member turns a file and the shared documents into desired states.
type member struct {
	config    agent.Config
	etcd      *etcdstore.Store
	pace      *store.Pace
	log       *logrus.Entry
	settings  shared[patroni.Tree]
	authority shared[pki.Pair]
	apiState  shared[apiState]
	adoption  shared[adoption]
	// followed is only ever on the volume.
	followed shared[patroni.Tree]

	// file, keys, known, knownTo and queries belong to follow, which publishes what comes of them in current.
	file         patroni.File
	known        map[string]bool
	knownTo      string
	queries      QueryFiles
	keys         desired.KeyPair
	current      atomic.Pointer[configuration]
	lastAPIState atomic.Pointer[apiState]
	// scheduledRestart and pendingRestart are kept up to date by watch.
	scheduledRestart atomic.Pointer[api.Restart]
	pendingRestart   atomic.Bool
	// goneSlots are those of the adoption that maintain has found absent.
	goneSlots []string

	warnOfWALLimit sync.Once

	agent     *agent.Agent
	keeper    *keeper
	callbacks callbacks
	hangUps   chan os.Signal
	// These wake follow, keepLeaderKey and maintain.
	detailsDue, leaderDue, maintenanceDue chan struct{}
}

func newMember(file patroni.File, config agent.Config) *member {
	firstSettings := func() (patroni.Tree, error) { return patroni.Merge(nil, file.Bootstrap.Settings), nil }
	firstAuthority := func() (pki.Pair, error) { return pki.NewCA("Howdah peers", time.Now(), authorityLife) }
	firstAPIState := func() (apiState, error) { return apiState{}, nil }
	pace := &store.Pace{}
	m := &member{
		config:         config,
		followed:       shared[patroni.Tree]{key: "followed", dir: config.StateDir},
		etcd:           config.Store.(*etcdstore.Store),
		pace:           pace,
		log:            config.Log,
		settings:       newShared(config, pace, store.Settings, firstSettings),
		authority:      newShared(config, pace, store.Authority, firstAuthority),
		apiState:       newShared(config, pace, apiStateKey, firstAPIState),
		adoption:       newShared[adoption](config, pace, adoptionKey, nil),
		file:           file,
		hangUps:        make(chan os.Signal, 1),
		detailsDue:     make(chan struct{}, 1),
		leaderDue:      make(chan struct{}, 1),
		maintenanceDue: make(chan struct{}, 1),
	}
	m.current.Store(&configuration{file: file})
	m.lastAPIState.Store(&apiState{})
	return m
}

// Run runs the member that a configuration describes. When ctx ends it hands over and stops.
func Run(ctx context.Context, source patroni.Source) error {
	file, err := read(ctx, source)
	if err != nil {
		return err
	}
	config, err := prepare(file)
	if err != nil {
		return err
	}
	m := newMember(file, config)
	signal.Notify(m.hangUps, syscall.SIGHUP)
	if err := m.initialize(ctx); err != nil {
		if errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	m.keeper = newKeeper(ctx, config, m.current.Load().state, file.Backups.Plan)
	config.Routes = api.Server{Scope: file.Scope, Host: m, Backups: m.keeper}.Routes
	config.Performing = m.performing
	currentTLS := func() *tls.Config { return m.current.Load().file.Access.TLS }
	config.Listener = peer.SecureListener{Listener: config.Listener, Config: currentTLS}
	m.agent, err = agent.New(config, m.keeper.applied)
	if err != nil {
		return err
	}
	m.keeper.agent = m.agent
	// These go on during the handover.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	m.callbacks.start(background, m, &loops)
	loops.Go(func() { m.watch(background) })
	loops.Go(func() { m.keepLeaderKey(background) })
	loops.Go(func() { m.keeper.run(background) })
	go m.maintain(ctx)
	go m.follow(ctx, source)
	err = serve(ctx, m.agent, config.RunDir)
	stop()
	loops.Wait()
	return err
}

func read(ctx context.Context, source patroni.Source) (patroni.File, error) {
	file, findings, err := source.Load(ctx)
	if err != nil {
		return file, err
	}
	if err := findings.Err(); err != nil {
		return file, fmt.Errorf("the member cannot run: %w", err)
	}
	for _, finding := range findings.Notable() {
		logrus.WithFields(logrus.Fields{"key": finding.Key, "verdict": finding.Verdict}).Info(finding.Why)
	}
	return file, nil
}

// initialize gets the first configuration, and the data ready for an agent. It waits for
// the store only if the volume has no copies of the shared documents.
func (m *member) initialize(ctx context.Context) error {
	if _, err := os.Stat(m.dataFile(patroniCache)); err == nil {
		return m.takeOver(ctx)
	}
	if err := m.firstConfiguration(ctx); err != nil {
		return err
	}
	return m.markIfBlank()
}

func (m *member) firstConfiguration(ctx context.Context) error {
	settings, authority, hasCopies := m.keptCopies()
	if !hasCopies {
		if err := m.refusePatronisScope(ctx); err != nil {
			return err
		}
		return m.keepTrying(ctx, "Waiting for the store", m.loadConfiguration)
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if m.loadConfiguration(ctx) == nil {
		return nil
	}
	return m.configure(settings, authority)
}

// keepTrying repeats an attempt until it succeeds, and logs each new failure.
// It fails only with the context's error.
func (m *member) keepTrying(ctx context.Context, message string, attempt func(context.Context) error) error {
	lastFailure := ""
	_ = retry.Do(ctx, retry.Every(retryPause), func() error {
		err := attempt(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			m.log.WithError(err).Warn(message)
		}
		return err
	})
	return ctx.Err()
}

// performing is the agent's Performing. It has a restart call on_restart, and not on_stop and on_start.
func (m *member) performing(o operation.Operation, perform func() error) error {
	if o.Kind() == operation.KindRestart {
		return m.callbacks.restarting(perform)
	}
	return perform()
}

// watch passes each change of the member's state on.
func (m *member) watch(ctx context.Context) {
	runner := m.agent.Runner()
	var last report.Member
	for {
		select {
		case <-ctx.Done():
			return
		case <-runner.Changed():
			m.scheduledRestart.Store(api.ScheduledRestart(runner.Operations()))
			wake.Up(m.detailsDue)
		case <-m.agent.Changed():
			self := m.agent.Cluster().Self
			m.passOn(last, self)
			last = self
		}
	}
}

func (m *member) passOn(last, self report.Member) {
	m.callbacks.see(self)
	wasSucceeded := last.Leader == self.Name && self.Leader != last.Leader
	if self.Leads() != last.Leads() || wasSucceeded {
		wake.Up(m.leaderDue)
	}
	pending := len(self.PendingRestart) > 0
	if m.pendingRestart.Swap(pending) != pending {
		wake.Up(m.detailsDue)
	}
	wake.Up(m.maintenanceDue)
}
