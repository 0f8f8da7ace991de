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
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// refresh is how often things are looked at when nothing asks for it.
const refresh = 30 * time.Second

// member turns a file and the shared documents into desired states.
type member struct {
	config    agent.Config
	etcd      *etcdstore.Store
	log       *logrus.Entry
	settings  shared[patroni.Tree]
	authority shared[pki.Pair]
	notes     shared[notes]
	adoption  shared[adoption]

	// file, keys and known belong to follow, which publishes them in orders.
	file   patroni.File
	known  map[string]bool
	keys   desired.KeyPair
	orders atomic.Pointer[orders]
	noted  atomic.Pointer[notes]
	// restart is the one that is scheduled.
	restart        atomic.Pointer[api.Restart]
	pendingRestart atomic.Bool
	// goneSlots are those of the adoption that doChores has found absent.
	goneSlots []string

	agent     *agent.Agent
	callbacks callbacks
	hangUps   chan os.Signal
	// These wake follow, and the loops of leader.go and chores.go.
	notesDue, leaderDue, choresDue chan struct{}
}

func newMember(file patroni.File, config agent.Config) *member {
	m := &member{
		config: config, etcd: config.Store.(*etcdstore.Store), log: config.Log, file: file,
		hangUps: make(chan os.Signal, 1), notesDue: make(chan struct{}, 1), leaderDue: make(chan struct{}, 1), choresDue: make(chan struct{}, 1),
		settings: shared[patroni.Tree]{config.Store, store.Settings, config.StateDir, func() (patroni.Tree, error) {
			return patroni.Merge(nil, file.Bootstrap.Settings), nil
		}},
		authority: shared[pki.Pair]{config.Store, store.Authority, config.StateDir, func() (pki.Pair, error) {
			return pki.NewCA("Howdah peers", time.Now(), authorityLife)
		}},
		notes:    shared[notes]{config.Store, notesKey, config.StateDir, func() (notes, error) { return notes{}, nil }},
		adoption: shared[adoption]{store: config.Store, key: adoptionKey, dir: config.StateDir},
	}
	m.orders.Store(&orders{file: file})
	m.noted.Store(&notes{})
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
	if err := m.settle(ctx); err != nil {
		if errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	config.Routes = api.Server{Scope: file.Scope, Host: m}.Routes
	config.Listener = peer.SecureListener{Listener: config.Listener, Config: func() *tls.Config { return m.orders.Load().file.Access.TLS }}
	if m.agent, err = agent.New(config, m.orders.Load().state); err != nil {
		return err
	}
	// These go on during the handover.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	m.callbacks.start(background, m, &loops)
	loops.Go(func() { m.watch(background) })
	loops.Go(func() { m.keepLeaderKey(background) })
	go m.doChores(ctx)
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

// settle gets the first orders, and the data ready for an agent. It waits for the
// store only if the volume has no copies.
func (m *member) settle(ctx context.Context) error {
	if _, err := os.Stat(m.dataFile(patroniCache)); err == nil {
		return m.takeOver(ctx)
	}
	settings, settingsErr := m.settings.kept()
	authority, authorityErr := m.authority.kept()
	if settingsErr == nil && authorityErr == nil {
		quick, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		if m.readOrders(quick) == nil {
			return m.noteBlank()
		}
		return errors.Join(m.setOrders(settings, authority), m.noteBlank())
	}
	if err := m.refusePatronisScope(ctx); err != nil {
		return err
	}
	return errors.Join(m.persist(ctx, "Waiting for the store", m.readOrders), m.noteBlank())
}

// persist repeats an attempt until it succeeds, and logs each new failure.
func (m *member) persist(ctx context.Context, message string, attempt func(context.Context) error) error {
	for last := ""; ; {
		err := attempt(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if err.Error() != last {
			last = err.Error()
			m.log.WithError(err).Warn(message)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// watch passes each change of the member's state on.
func (m *member) watch(ctx context.Context) {
	for last := (report.Member{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-m.agent.Changed():
		}
		self := m.agent.Cluster().Self
		m.callbacks.see(self)
		if self.Leads() != last.Leads() || self.Leader != last.Leader && last.Leader == self.Name {
			wake.Up(m.leaderDue)
		}
		if pending := len(self.PendingRestart) > 0; m.pendingRestart.Swap(pending) != pending {
			wake.Up(m.notesDue)
		}
		wake.Up(m.choresDue)
		last = self
	}
}
