package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// ErrOutdated is the answer of a supervisor that is too old for a request.
var ErrOutdated = errors.New("the supervisor is from an earlier release")

// Client drives the supervisor of one data directory.
type Client struct {
	RunDir, DataDir string
	// BinDir has the programs to run. If it is empty they are the supervisor's own.
	BinDir string
}

// Await returns once a supervisor that is being started answers.
func (c Client) Await(ctx context.Context) error {
	return retry.Until(ctx, retry.Every(20*time.Millisecond), func() bool {
		_, err := c.RunAside(ctx, "postgres", "--version")
		absent := errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
		return !absent
	})
}

// Watch calls seen with the state, and again at every change, until it fails.
func (c Client) Watch(ctx context.Context, seen func(State)) error {
	return c.exchange(ctx, request{Verb: verbWatch}, func(r reply) bool {
		seen(r.State)
		return true
	})
}

// Start starts the postmaster, to be killed at the deadline.
func (c Client) Start(ctx context.Context, deadline ha.Instant, args ...string) (State, error) {
	r, err := c.call(ctx, request{Verb: verbStart, Command: Command{Args: args}, Deadline: deadline})
	return r.State, err
}

// Run runs one of PostgreSQL's programs, which is killed if ctx or this process
// ends. It gives the end of the output, which an error holds too.
func (c Client) Run(ctx context.Context, program string, args ...string) (string, error) {
	r, err := c.call(ctx, request{Verb: verbRun, Command: Command{Program: program, Args: args}})
	return r.Output, err
}

// RunAside is Run for a program that leaves the running server's data alone, and
// so need not keep that from starting.
func (c Client) RunAside(ctx context.Context, program string, args ...string) (string, error) {
	r, err := c.call(ctx, request{Verb: verbRunAside, Command: Command{Program: program, Args: args}})
	return r.Output, err
}

// RunCommand is RunAside for a program that needs more than arguments, or whose output is longer.
func (c Client) RunCommand(ctx context.Context, command Command) (string, error) {
	r, err := c.call(ctx, request{Protocol: upgradeProtocol, Verb: verbRunCommand, Command: command})
	return r.Output, err
}

// StopStray shuts down a server that some program has left running in a directory, if there is one.
func (c Client) StopStray(ctx context.Context, dataDir string) error {
	c.DataDir = dataDir
	_, err := c.call(ctx, request{Protocol: upgradeProtocol, Verb: verbStopStray})
	return err
}

// Signal signals the postmaster.
func (c Client) Signal(ctx context.Context, signal syscall.Signal) error {
	_, err := c.call(ctx, request{Verb: verbSignal, Signal: signal})
	return err
}

// Kill returns once every process of the server has exited.
func (c Client) Kill(ctx context.Context) (State, error) {
	r, err := c.call(ctx, request{Verb: verbKill})
	return r.State, err
}

// EndReceiver returns once the present WAL receiver, if any, has exited.
func (c Client) EndReceiver(ctx context.Context) error {
	_, err := c.call(ctx, request{Verb: verbEndReceiver})
	return err
}

// Inspect looks at the server's processes.
func (c Client) Inspect(ctx context.Context) (Work, error) {
	r, err := c.call(ctx, request{Protocol: sessionsProtocol, Verb: verbInspect})
	return r.Work, err
}

// EndSessions tells the processes of a server that is shutting down to exit, but for some.
func (c Client) EndSessions(ctx context.Context, spare []int) error {
	_, err := c.call(ctx, request{Protocol: sessionsProtocol, Verb: verbEndSessions, Spare: spare})
	return err
}

// Evict ends one client's session, to make room for a login.
func (c Client) Evict(ctx context.Context) error {
	_, err := c.call(ctx, request{Protocol: sessionsProtocol, Verb: verbEvict})
	return err
}

// LastOutput gives the end of what the last server that has exited wrote.
func (c Client) LastOutput(ctx context.Context) (string, error) {
	r, err := c.call(ctx, request{Protocol: sessionsProtocol, Verb: verbLastOutput})
	return r.Output, err
}

// SetDeadline says when to kill the running postmaster.
func (c Client) SetDeadline(ctx context.Context, deadline ha.Instant) error {
	_, err := c.call(ctx, request{Verb: verbDeadline, Deadline: deadline})
	return err
}

// Confirm starts or renews the guard of the running postmaster, or else of the next.
// A supervisor that has none gives ErrOutdated.
func (c Client) Confirm(ctx context.Context, confirmation ha.Confirmation, guardQuery GuardQuery) error {
	req := request{Protocol: guardProtocol, Verb: verbConfirm, Confirmation: &confirmation, GuardQuery: &guardQuery}
	_, err := c.call(ctx, req)
	return err
}

// Exit ends the supervisor, and PostgreSQL with it.
func (c Client) Exit(ctx context.Context) error {
	_, err := c.call(ctx, request{Verb: verbExit})
	return err
}

func (c Client) call(ctx context.Context, req request) (only reply, err error) {
	err = c.exchange(ctx, req, func(r reply) bool {
		only = r
		return false
	})
	return only, err
}

func (c Client) exchange(ctx context.Context, req request, more func(reply) bool) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socketPath(c.RunDir))
	if err != nil {
		return fmt.Errorf("reach the supervisor: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	req.Protocol = max(req.Protocol, firstProtocol)
	req.DataDir = c.DataDir
	req.BinDir = c.BinDir
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return fmt.Errorf("ask the supervisor to %s: %w", req.Verb, err)
	}
	for decoder := json.NewDecoder(conn); ; {
		var r reply
		if err := decoder.Decode(&r); err != nil {
			return fmt.Errorf("wait for the supervisor to %s: %w", req.Verb, errors.Join(ctx.Err(), err))
		}
		if req.Protocol > max(r.State.Protocol, firstProtocol) {
			return fmt.Errorf("ask the supervisor to %s: %w", req.Verb, ErrOutdated)
		}
		// A program that has failed has output too.
		wantsMore := more(r)
		if r.Error != "" {
			return errors.New(r.Error)
		}
		if !wantsMore {
			return nil
		}
	}
}
