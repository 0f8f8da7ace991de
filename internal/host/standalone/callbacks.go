package standalone

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/environ"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// callbackGrace is how long a callback may go on once the next one waits.
const callbackGrace = 5 * time.Second

// callback is one call of a user's program.
type callback struct{ action, role string }

// lifecycle turns the changes of a member's state into callbacks.
type lifecycle struct {
	// role is the last that PostgreSQL served in, and started names its postmaster.
	role, started string
	running       bool
	// restarts counts the requests to restart that are being carried out.
	restarts int
}

func callbackRole(self report.Member) string {
	switch {
	case self.Role == report.Primary:
		return "primary"
	case self.Leads():
		return "standby_leader"
	}
	return "replica"
}

func (c *lifecycle) advance(self report.Member) (calls []callback) {
	restarted := c.started != self.Started
	stopped := self.Role == report.Stopped || self.Role == "" || restarted
	// A restart that was asked for gives on_restart alone, as with Patroni.
	if c.running && stopped && c.restarts == 0 {
		calls = append(calls, callback{patroni.OnStop, c.role})
		c.running = false
	}
	if !self.Serves() {
		return calls
	}
	role := callbackRole(self)
	switch {
	case c.role != "" && c.role != role:
		calls = append(calls, callback{patroni.OnRoleChange, role})
	case !c.running:
		calls = append(calls, callback{patroni.OnStart, role})
	case restarted:
		calls = append(calls, callback{patroni.OnRestart, role})
	}
	c.role = role
	c.started = self.Started
	c.running = true
	return calls
}

// callbacks runs the user's programs one after another. Nothing waits for them.
type callbacks struct {
	member *member
	due    chan struct{}

	mutex     sync.Mutex
	lifecycle lifecycle
	queue     []callback
}

// start runs callbacks until ctx ends, and then the last ones.
func (c *callbacks) start(ctx context.Context, m *member, group *sync.WaitGroup) {
	c.member, c.due = m, make(chan struct{}, 1)
	group.Go(func() {
		for ended := false; !ended; {
			select {
			case <-c.due:
			case <-ctx.Done():
				ended = true
				c.see(report.Member{})
			}
			for next, ok := c.next(); ok; next, ok = c.next() {
				c.run(ctx, next)
			}
		}
	})
}

func (c *callbacks) see(self report.Member) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.queue = append(c.queue, c.lifecycle.advance(self)...)
	wake.Up(c.due)
}

func (c *callbacks) call(action, role string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.queue = append(c.queue, callback{action, role})
	wake.Up(c.due)
}

// restarting makes a stop and a start during restart count as on_restart.
func (c *callbacks) restarting(restart func() error) error {
	count := func(change int) {
		c.see(c.member.agent.Cluster().Self)
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.lifecycle.restarts += change
	}
	count(1)
	err := restart()
	count(-1)
	c.see(c.member.agent.Cluster().Self)
	return err
}

func (c *callbacks) next() (next callback, ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.queue) == 0 {
		return callback{}, false
	}
	next, c.queue = c.queue[0], c.queue[1:]
	return next, true
}

func (c *callbacks) waiting() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.ContainsFunc(c.queue, func(next callback) bool { return c.commandFor(next) != nil })
}

func (c *callbacks) commandFor(call callback) []string {
	o := c.member.current.Load()
	return o.file.Postgres(o.settings).Callbacks[call.action]
}

func (c *callbacks) run(ctx context.Context, call callback) {
	words := c.commandFor(call)
	if words == nil {
		return
	}
	limit, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	// A callback may run for as long as it likes, until another waits or the member stops.
	go func() {
		mustEnd := func() bool { return ctx.Err() != nil || c.waiting() }
		_ = retry.Until(limit, retry.Every(100*time.Millisecond), mustEnd)
		time.AfterFunc(callbackGrace, kill)
	}()
	log := c.member.log.WithField("callback", call.action)
	if err := userCommand(limit, words, call.action, call.role, c.member.config.Cluster).Run(); err != nil {
		log.WithError(err).Warn("A callback failed")
	}
}

// userCommand prepares a program of the user's, which ends with ctx, as do its children.
func userCommand(ctx context.Context, words []string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, words[0], slices.Concat(words[1:], args)...)
	command.Env = environ.Whole()
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}
