// Package pooler is the sidecar of a PgBouncer. It keeps the configuration, points
// it at the leader, and holds clients while the leader changes (course.go).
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

// reloadPause lets the pools fill again after new settings, since an older PgBouncer
// replaces every connection to the server at a reload.
const reloadPause = time.Second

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
	course course
	// known has the settings of this PgBouncer, and loaded the files that it has read.
	known  map[string]bool
	loaded map[string]string
	pause  *pause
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
	news, signals, hangUp := make(chan leadership), make(chan drain.Heard), context.CancelFunc(func() {})
	if !p.Replicas {
		go p.followStore(ctx, news)
	}
	// asked is a signal of Draining that has yet to be answered to the end.
	var asked drain.Heard
	changed, rested := p.changed, (<-chan time.Time)(nil)
	for failures := 0; ; {
		var wake <-chan time.Time
		next := p.course.decide(time.Now(), p.state.Load().Drain.Timeout)
		if err := p.visit(ctx, func(ctx context.Context, c console) error { return p.carryOut(ctx, c, next) }); err != nil {
			// PgBouncer starts after its sidecar.
			if failures++; failures == 100 {
				p.Log.WithError(err).Warn("Could not steer PgBouncer")
			}
			wake = time.After(100 * time.Millisecond)
		} else if failures = 0; !next.hold.IsZero() {
			wake = time.After(time.Until(next.hold))
		}
		var drained <-chan struct{}
		switch {
		case asked.State != drain.Draining:
		case p.pause == nil || p.state.Load().Primary.Session:
			// There is nothing to wait for: sessions do not end for being asked to.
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
		case leader := <-news:
			if leader.address != p.course.address {
				hangUp()
				hangUp = p.listen(ctx, leader.address.API, signals)
			}
			p.course.leadership = leader
		case asked = <-signals:
			p.course.signal = asked.Signal
		case <-drained:
			asked.Answer(true)
			asked = drain.Heard{}
		case <-changed:
			changed, rested = nil, time.After(reloadPause)
		case <-rested:
			changed = p.changed
		case <-wake:
		}
	}
}

// carryOut pauses first and resumes last, so that no client meets a state between.
func (p *Pooler) carryOut(ctx context.Context, c console, next order) error {
	if p.known == nil {
		if err := p.meet(ctx, c); err != nil {
			return err
		}
	}
	if !next.hold.IsZero() || next.cut != 0 {
		if err := p.hold(ctx, c); err != nil {
			return err
		}
	}
	if next.cut != 0 {
		if err := p.cut(ctx, c); err != nil {
			return err
		}
		p.course.cut = next.cut
	}
	// A sidecar that has restarted leaves PgBouncer as it is until it knows better.
	if next.address != "" || p.Replicas {
		if err := p.load(ctx, c, next.address); err != nil {
			return err
		}
	}
	if p.pause == nil || !next.hold.IsZero() {
		return nil
	}
	p.Log.WithFields(logrus.Fields{"term": p.course.term, "server": next.address}).Info("Serving clients")
	return p.release(ctx, c)
}

func (p *Pooler) hold(ctx context.Context, c console) (err error) {
	if p.pause == nil {
		p.Log.WithField("term", p.course.term).Info("Holding clients")
		p.pause, err = p.Config.pause(ctx, c, p.course.signal.State == drain.Draining && p.course.cut >= p.course.term)
		p.holding.Store(err == nil)
	}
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

// cut drops the connections that a pause has left, which are those in use.
func (p *Pooler) cut(ctx context.Context, c console) error {
	for {
		databases, err := c.busy(ctx)
		if err != nil || len(databases) == 0 {
			return err
		}
		p.Log.WithField("databases", databases).Warn("Dropping the connections to the old leader")
		if err := p.release(ctx, c); err != nil {
			return err
		}
		for _, database := range databases {
			err = errors.Join(err, c.kill(ctx, database))
		}
		if err = errors.Join(err, p.hold(ctx, c)); err != nil {
			return err
		}
	}
}

// meet learns which settings there are, and ends what an earlier sidecar left paused.
func (p *Pooler) meet(ctx context.Context, c console) error {
	databases, err := c.do(ctx, "SHOW DATABASES")
	for _, database := range databases {
		if database["paused"] == "1" && err == nil {
			err = c.resume(ctx, quoted(database["name"]))
		}
	}
	if err != nil {
		return err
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
