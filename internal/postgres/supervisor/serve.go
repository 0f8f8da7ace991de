package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// agentSilenceLimit is how long an agent that is to hand over may send no request. One
	// that is alive sends several a second, however long its handover takes.
	agentSilenceLimit = 15 * time.Second
	// consumerPatience is how long a shutdown without an agent waits for clients to read.
	consumerPatience = 2 * time.Second
)

type supervisor struct {
	runDir   string
	children *children
	// exclusive is held by a program that may write to the data directory.
	exclusive sync.Mutex
	exit      context.CancelFunc
	// asked is signalled at every request.
	asked chan struct{}
	// toldToStop is the process id of a postmaster whose end will be no crash.
	toldToStop atomic.Int64

	mutex    sync.Mutex
	state    State
	changed  chan struct{}
	watchers int
	dataDir  os.FileInfo
	deadline ha.Instant
	timer    *time.Timer
	guard    *guard
	// output is that of the last server that has exited.
	output *serverOutput
}

// Serve answers requests until it is told to exit. When terminate ends, it lets
// the agent hand over first. Programs are looked for in binDir, or else in PATH.
func Serve(terminate context.Context, runDir, binDir string) error {
	done, exit := context.WithCancel(context.Background())
	defer exit()
	s := &supervisor{
		runDir: runDir, children: newChildren(binDir), exit: exit, changed: make(chan struct{}),
		asked: make(chan struct{}, 1),
		state: State{Boot: clock.Now(), Protocol: Protocol},
	}
	dir := &runDirectory{path: runDir, answer: s.answer}
	if err := dir.claim(); err != nil {
		return err
	}
	defer dir.release()
	keeping, stopKeeping := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() { dir.keep(keeping, s.postmasterStart) })
	defer keeper.Wait()
	defer stopKeeping()
	select {
	case <-terminate.Done():
		s.awaitHandover(done)
	case <-done.Done():
	}
	s.shutDown()
	return nil
}

func (s *supervisor) awaitHandover(done context.Context) {
	s.update(func() { s.state.Terminating = true })
	silence := time.NewTimer(agentSilenceLimit)
	for {
		s.mutex.Lock()
		watchers, changed := s.watchers, s.changed
		s.mutex.Unlock()
		if watchers == 0 {
			return
		}
		select {
		case <-changed:
		case <-done.Done():
			return
		case <-s.asked:
			silence.Reset(agentSilenceLimit)
		case <-silence.C:
			logrus.Warn("The agent has gone silent, and will not hand over")
			return
		}
	}
}

func (s *supervisor) shutDown() {
	for state, changed := s.current(); state.PID != 0; state, changed = s.current() {
		_ = s.signal(syscall.SIGINT)
		select {
		case <-changed:
		case <-time.After(consumerPatience):
			endSessions(s.serverDirs(""), state.PID, nil)
		}
	}
	s.lastOutput().awaitEnd(time.Second)
}

func (s *supervisor) current() (State, <-chan struct{}) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.state, s.changed
}

// postmasterStart is zero unless a postmaster runs.
func (s *supervisor) postmasterStart() int64 {
	state, _ := s.current()
	if state.PID == 0 {
		return 0
	}
	return state.StartedAt
}

func (s *supervisor) update(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
	s.state.Serial++
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *supervisor) answer(conn net.Conn) {
	defer conn.Close()
	var req request
	if json.NewDecoder(conn).Decode(&req) != nil {
		return
	}
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		hangUp()
	}()
	encoder := json.NewEncoder(conn)
	if req.Verb == verbWatch {
		s.watch(ctx, encoder)
		return
	}
	wake.Up(s.asked)
	var r reply
	err := s.do(ctx, req, &r)
	r.State, _ = s.current()
	if err != nil {
		r.Error = err.Error()
	}
	_ = encoder.Encode(r)
	if req.Verb == verbExit {
		s.exit()
	}
}

func (s *supervisor) watch(ctx context.Context, encoder *json.Encoder) {
	s.update(func() { s.watchers++ })
	defer s.update(func() { s.watchers-- })
	for {
		state, changed := s.current()
		if encoder.Encode(reply{State: state}) != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// do carries a request out, and puts what it has found into the reply.
func (s *supervisor) do(ctx context.Context, req request, r *reply) (err error) {
	if req.Protocol > Protocol {
		return fmt.Errorf("%s needs protocol %d, and the supervisor has %d until PostgreSQL is restarted",
			req.Verb, req.Protocol, Protocol)
	}
	switch req.Verb {
	case verbStart:
		err = s.start(ctx, req)
	case verbRun:
		r.Output, err = s.watchingMemory(func() (string, error) {
			return s.children.run(ctx, &s.exclusive, req, outputLimit)
		})
	case verbRunAside:
		r.Output, err = s.children.run(ctx, new(sync.Mutex), req, outputLimit)
	case verbRunCommand:
		r.Output, err = s.children.run(ctx, new(sync.Mutex), req, longOutputLimit)
	case verbStopStray:
		err = s.stopStray(ctx, req.DataDir)
	case verbSignal:
		err = s.signal(req.Signal)
	case verbKill:
		err = s.kill(ctx, req.DataDir)
	case verbEndReceiver:
		err = endReceivers(ctx, s.serverDirs(req.DataDir))
	case verbDeadline:
		err = s.setDeadline(req.Deadline)
	case verbConfirm:
		err = s.confirm(req)
	case verbInspect:
		r.Work = inspect(s.serverDirs(req.DataDir))
	case verbEndSessions:
		state, _ := s.current()
		endSessions(s.serverDirs(req.DataDir), state.PID, req.Spare)
	case verbEvict:
		evict(s.serverDirs(req.DataDir))
	case verbLastOutput:
		r.Output = s.lastOutput().lastLines()
	case verbExit:
	default:
		err = fmt.Errorf("the supervisor does not know the verb %q", req.Verb)
	}
	return err
}

var errNotRunning = errors.New("PostgreSQL is not running")

func (s *supervisor) signal(signal syscall.Signal) error {
	state, _ := s.current()
	if state.PID == 0 {
		return errNotRunning
	}
	s.noteSignal(state.PID, signal)
	return syscall.Kill(state.PID, signal)
}
