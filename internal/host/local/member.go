package local

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/host/standalone"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// member is an agent's process, which is started again if it dies.
type member struct {
	orders  standalone.Orders
	logPath string
	stop    context.CancelFunc
	stopped chan struct{}
	// paused is what the agent is to be told of spec.failover.paused, and lowered that its mode is to be quorum.
	paused, lowered atomic.Bool
	// monitoring replaces that of the orders, once it is set.
	monitoring atomic.Pointer[desired.Monitoring]
	// overridden says that one of them has changed.
	overridden chan struct{}
}

func (m *member) pause(paused bool) {
	if m.paused.Swap(paused) != paused {
		wake.Up(m.overridden)
	}
}

func (m *member) lowerToQuorum() {
	if !m.lowered.Swap(true) {
		wake.Up(m.overridden)
	}
}

func (m *member) setMonitoring(monitoring desired.Monitoring) {
	m.monitoring.Store(&monitoring)
	wake.Up(m.overridden)
}

func (m *member) start(where sandbox) {
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	m.stopped = make(chan struct{})
	m.overridden = make(chan struct{}, 1)
	m.paused.Store(m.orders.State.Paused)
	go func() {
		defer close(m.stopped)
		retry.Forever(ctx, retry.Every(time.Second), func() {
			err := m.run(ctx, where)
			if ctx.Err() == nil {
				log := logrus.WithError(err).WithField("log", m.logPath)
				log.Warn("The agent of " + m.orders.File.Name + " has exited, and is started again")
			}
		})
	}()
}

func (m *member) run(ctx context.Context, where sandbox) error {
	log, err := os.OpenFile(m.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	agent := exec.CommandContext(ctx, where.program, "child")
	agent.Dir = "/"
	agent.Stderr = log
	// Ctrl-C must reach only this process, which stops the members in order.
	agent.SysProcAttr = &syscall.SysProcAttr{Credential: where.user, Setsid: true}
	agent.ExtraFiles = []*os.File{where.lifeline}
	if where.user != nil {
		agent.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent"}
	}
	// The end of its input tells it to stop, also if this process is killed.
	input, err := agent.StdinPipe()
	if err != nil {
		return err
	}
	agent.Cancel = input.Close
	if err := agent.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- agent.Wait() }()
	orders := m.orders
	for {
		orders.State.Paused = m.paused.Load()
		if m.lowered.Load() {
			orders.State.Mode = ha.ModeQuorum
		}
		if monitoring := m.monitoring.Load(); monitoring != nil {
			orders.State.Monitoring = *monitoring
		}
		failure := json.NewEncoder(input).Encode(orders)
		select {
		case err := <-exited:
			return errors.Join(failure, err)
		case <-m.overridden:
		}
	}
}

var agentClient = http.Client{Timeout: time.Second, Transport: &http.Transport{}}

// report is empty if the agent does not answer.
func (m *member) report() report.Member {
	var status struct{ Howdah report.Member }
	if response, err := agentClient.Get("http://" + m.orders.File.Address.API + "/patroni"); err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&status)
	}
	return status.Howdah
}
