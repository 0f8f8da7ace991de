// Package pooler is the sidecar of a PgBouncer. It keeps the configuration, points
// it at the leader, and holds clients while the leader changes (routing.go).
package pooler

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

const (
	// reloadPause lets the pools fill again after new settings, since an older PgBouncer
	// replaces every connection to the server at a reload.
	reloadPause = time.Second
	// consolePause is the wait after PgBouncer could not be steered.
	consolePause = 100 * time.Millisecond
	// quietFailures is how many of those in a row are not logged, since PgBouncer starts after its sidecar.
	quietFailures = 100
)

// Config is what stays fixed while a sidecar runs.
type Config struct {
	Cluster string
	// Dir is shared with PgBouncer, which listens on ListenHost and Port.
	Dir, ListenHost string
	Port            int
	// Replicas chooses the pool of the standbys, which needs no Store.
	Replicas bool
	Store    store.Store
	Log      *logrus.Entry
}

// Pooler is one sidecar.
type Pooler struct {
	Config
	state   atomic.Pointer[desired.Pooler]
	changed chan struct{}
	// ready is set once PgBouncer has been pointed at a server, and holding while clients wait.
	ready, holding atomic.Bool

	// The rest belongs to Run.
	routing routing
	renewal renewal
	// known tells which settings this PgBouncer has. One that it lacks is false once that has been logged.
	known map[string]bool
	// loaded holds the files that PgBouncer has last read.
	loaded map[string]string
	// pause is set while clients are held.
	pause *pause
	// failures counts the attempts in a row to steer PgBouncer that have failed.
	failures int
}

// New writes a configuration on which PgBouncer can start, unless there is one.
func New(config Config, state desired.Pooler) (*Pooler, error) {
	p := &Pooler{Config: config, changed: make(chan struct{}, 1)}
	p.state.Store(&state)
	files := p.files(state, "", nil)
	maps.DeleteFunc(files, func(name, _ string) bool {
		_, err := os.Stat(filepath.Join(p.Dir, name))
		return err == nil
	})
	return p, p.write(files)
}

// SetDesired replaces the settings, verifiers and certificates.
func (p *Pooler) SetDesired(state desired.Pooler) {
	p.state.Store(&state)
	wake.Up(p.changed)
}

// Run returns when ctx ends, and leaves no pause behind.
func (p *Pooler) Run(ctx context.Context) {
	leaders := make(chan leadership)
	if !p.Replicas {
		go p.followStore(ctx, leaders)
	}
	signals := make(chan drain.Heard)
	hangUp := context.CancelFunc(func() {})
	// asked is the leader's last signal, until a request to drain has had its final answer.
	var asked drain.Heard
	// For reloadPause after new settings, changed is nil and rested is set.
	changed := p.changed
	var rested <-chan time.Time
	for {
		steerAgain := p.steer(ctx)
		var drained <-chan struct{}
		switch {
		case asked.State != drain.Draining:
		case p.pause == nil || p.state.Load().Primary.Session:
			// There is nothing to wait for: no pause is in force, or the pool is one of sessions,
			// which do not end for being asked to.
			asked.Answer(true)
			asked = drain.Heard{}
		default:
			drained = p.pause.drained
		}
		select {
		case <-ctx.Done():
			if p.pause != nil {
				p.pause.end()
				p.pause.lease.Abandon()
			}
			return
		case leader := <-leaders:
			if leader.address != p.routing.address {
				hangUp()
				hangUp = p.listen(ctx, leader.address.API, signals)
			}
			p.routing.leadership = leader
		case asked = <-signals:
			p.routing.signal = asked.Signal
		case <-drained:
			asked.Answer(true)
			asked = drain.Heard{}
		case <-changed:
			changed, rested = nil, time.After(reloadPause)
		case <-rested:
			changed = p.changed
		case <-steerAgain:
		}
	}
}

// steer brings PgBouncer into the state that is due. The channel fires when it must be
// called again even if nothing happens, and is nil if there is no such time.
func (p *Pooler) steer(ctx context.Context) <-chan time.Time {
	next := p.routing.decide(time.Now(), p.state.Load().Drain.Timeout)
	err := p.withConsole(ctx, func(ctx context.Context, c console) error { return p.apply(ctx, c, next) })
	if err != nil {
		p.failures++
		if p.failures == quietFailures {
			p.Log.WithError(err).Warn("Could not steer PgBouncer")
		}
		return time.After(consolePause)
	}
	p.failures = 0
	if next.holds() {
		return time.After(time.Until(next.holdUntil))
	}
	if !p.renewal.repeatAt.IsZero() {
		return time.After(time.Until(p.renewal.repeatAt))
	}
	return nil
}

// apply pauses first and resumes last, so that no client meets a state between.
func (p *Pooler) apply(ctx context.Context, c console, next route) error {
	if p.known == nil {
		if err := p.initialize(ctx, c); err != nil {
			return err
		}
	}
	if next.holds() || next.dropBefore != 0 {
		if err := p.hold(ctx, c); err != nil {
			return err
		}
	}
	if next.dropBefore != 0 {
		if err := p.dropConnections(ctx, c); err != nil {
			return err
		}
		p.routing.droppedBefore = next.dropBefore
	}
	// A sidecar that has restarted leaves PgBouncer's configuration alone until it has read who leads.
	if next.address != "" || p.Replicas {
		if err := p.load(ctx, c, next.address); err != nil {
			return err
		}
	}
	if err := p.renewConnections(ctx, c); err != nil {
		return err
	}
	if p.pause == nil || next.holds() {
		return nil
	}
	p.Log.WithFields(logrus.Fields{"term": p.routing.term, "server": next.address}).Info("Serving clients")
	return p.release(ctx, c)
}

// hold has new transactions wait, unless they do already.
func (p *Pooler) hold(ctx context.Context, c console) error {
	if p.pause != nil {
		p.pause.lease.Renew()
		return nil
	}
	p.Log.WithField("term", p.routing.term).Info("Holding clients")
	pause, err := p.Config.pause(ctx, c, p.routing.drainsLiveLeader())
	p.pause = pause
	p.holding.Store(err == nil)
	return err
}

func (p *Pooler) release(ctx context.Context, c console) error {
	if err := c.resume(ctx, ""); err != nil {
		return err
	}
	p.pause.lease.Release()
	p.pause.end()
	p.pause = nil
	p.holding.Store(false)
	return nil
}

// dropConnections drops the connections that a pause has left, which are those in use.
// PgBouncer refuses that during a pause, so the pause is lifted for it.
func (p *Pooler) dropConnections(ctx context.Context, c console) error {
	for {
		databases, err := c.busy(ctx)
		if err != nil || len(databases) == 0 {
			return err
		}
		p.Log.WithField("databases", databases).Warn("Dropping the connections to the old leader")
		if err := p.release(ctx, c); err != nil {
			return err
		}
		// The pause must come back even if a database could not be cleared.
		var failures []error
		for _, database := range databases {
			failures = append(failures, c.kill(ctx, database))
		}
		failures = append(failures, p.hold(ctx, c))
		if err := errors.Join(failures...); err != nil {
			return err
		}
	}
}

// renewConnections has each connection to the server replaced once it is free, if that is due.
func (p *Pooler) renewConnections(ctx context.Context, c console) error {
	settings := p.state.Load().SettingsApplied
	if !p.renewal.due(time.Now(), settings) {
		return nil
	}
	if err := c.awaitLogins(ctx); err != nil {
		return err
	}
	if _, err := c.do(ctx, "RECONNECT"); err != nil {
		return err
	}
	p.renewal.done(time.Now(), settings, p.Replicas)
	return nil
}

// initialize learns which settings this PgBouncer has, and resumes what an earlier sidecar left paused.
func (p *Pooler) initialize(ctx context.Context, c console) error {
	databases, err := c.do(ctx, "SHOW DATABASES")
	if err != nil {
		return err
	}
	for _, database := range databases {
		if database["paused"] != "1" {
			continue
		}
		if err := c.resume(ctx, quoted(database["name"])); err != nil {
			return err
		}
	}
	settings, err := c.do(ctx, "SHOW CONFIG")
	if err != nil {
		return err
	}
	p.known = map[string]bool{}
	for _, setting := range settings {
		p.known[setting["key"]] = true
	}
	return nil
}

func (p *Pooler) load(ctx context.Context, c console, address string) error {
	state := *p.state.Load()
	files := p.files(state, address, p.known)
	if maps.Equal(files, p.loaded) {
		return nil
	}
	for name := range p.pool(state).Parameters {
		if _, told := p.known[name]; !told {
			p.known[name] = false
			p.Log.WithField("setting", name).Warn("This PgBouncer is too old for a setting, which is left out")
		}
	}
	if err := p.write(files); err != nil {
		return err
	}
	if err := c.awaitLogins(ctx); err != nil {
		return err
	}
	if _, err := c.do(ctx, "RELOAD"); err != nil {
		return err
	}
	p.loaded = files
	p.ready.Store(true)
	return nil
}

func (p *Pooler) write(files map[string]string) error {
	for name, content := range files {
		if err := disk.Replace(filepath.Join(p.Dir, name), []byte(content)); err != nil {
			return err
		}
	}
	return nil
}
