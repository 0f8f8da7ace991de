package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/howdah-pg/howdah/internal/sys/environ"
)

// outputLimit is how much of the end of a program's output is kept.
// longOutputLimit has room for all that pg_controldata says.
const (
	outputLimit     = 2048
	longOutputLimit = 16 << 10
)

// children starts programs and reaps every child, orphans included, as a PID 1
// must. That rules out os/exec, which waits for its own.
type children struct {
	binDir string
	env    []string

	mutex sync.Mutex
	exits map[int]chan syscall.WaitStatus
}

func newChildren(binDir string) *children {
	env := slices.DeleteFunc(os.Environ(), environ.IsLibpqs)
	c := &children{binDir: binDir, env: env, exits: map[int]chan syscall.WaitStatus{}}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD)
	go func() {
		for range signals {
			c.reap()
		}
	}()
	return c
}

func (c *children) reap() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if exited, ok := c.exits[pid]; ok {
			exited <- status
			delete(c.exits, pid)
		}
	}
}

// ProgramPath looks beside the program postgres, since often only some are linked into PATH.
func ProgramPath(binDir, program string) (string, error) {
	path, err := exec.LookPath(filepath.Join(binDir, "postgres"))
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("find PostgreSQL's programs: %w", err)
	}
	return filepath.Join(filepath.Dir(path), filepath.Base(program)), nil
}

// start runs a program that gets the given signal if the supervisor dies.
func (c *children) start(
	req request, output *os.File, orphaned syscall.Signal,
) (int, <-chan syscall.WaitStatus, error) {
	path, err := ProgramPath(cmp.Or(req.BinDir, c.binDir), req.Program)
	if err != nil {
		return 0, nil, err
	}
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return 0, nil, err
	}
	defer nothing.Close()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	pid, err := syscall.ForkExec(path, append([]string{path}, req.Args...), &syscall.ProcAttr{
		Dir: cmp.Or(req.Dir, "/"),
		// Of two variables with one name, the C library takes the first.
		Env:   slices.Concat(req.Env, c.env),
		Files: []uintptr{nothing.Fd(), output.Fd(), output.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Pdeathsig: orphaned},
	})
	if err != nil {
		return 0, nil, fmt.Errorf("start %s: %w", path, err)
	}
	c.exits[pid] = make(chan syscall.WaitStatus, 1)
	return pid, c.exits[pid], nil
}

func (c *children) run(ctx context.Context, turn *sync.Mutex, req request, limit int) (string, error) {
	turn.Lock()
	defer turn.Unlock()
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer reader.Close()
	pid, exited, err := c.start(req, writer, syscall.SIGKILL)
	writer.Close()
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(-pid, syscall.SIGKILL) })()
	end := tail{limit: limit}
	_, _ = io.Copy(&end, reader)
	output := strings.TrimSpace(string(end.data))
	if status := <-exited; status != 0 {
		return output, fmt.Errorf("%s failed: %s", req.Program, output)
	}
	return output, nil
}
