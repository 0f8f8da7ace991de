// Package bouncer is the parent of PgBouncer, in its unmodified image. It ends a
// pause whose holder has died, drains before a stop, and turns the log into JSON.
package bouncer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/sys/logging"
)

// Files in the directory that is shared with the sidecar.
const (
	ConfigFile = "pgbouncer.ini"
	leaseFile  = "pause.sock"
)

const (
	// LongestPause is how long a pause lasts, whatever becomes of its holder.
	LongestPause = 35 * time.Second
	// lameDuck lets every node take the pod out of the Service before it refuses clients.
	lameDuck = 3 * time.Second
	// stopLimit is how long running transactions may then take.
	stopLimit = 20 * time.Second
)

// Run runs PgBouncer on the configuration in dir, until it exits or ctx ends.
func Run(ctx context.Context, dir string, log *logrus.Entry) error {
	if err := raiseFileLimit(); err != nil {
		return fmt.Errorf("raise the limit of open files: %w", err)
	}
	_ = os.Remove(filepath.Join(dir, leaseFile))
	leases, err := net.Listen("unix", filepath.Join(dir, leaseFile))
	if err != nil {
		return err
	}
	defer leases.Close()
	command := exec.CommandContext(ctx, "pgbouncer", filepath.Join(dir, ConfigFile))
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.WaitDelay = stopLimit
	command.Cancel = func() error {
		time.Sleep(lameDuck)
		return command.Process.Signal(syscall.SIGINT)
	}
	output, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("start PgBouncer: %w", err)
	}
	go func() {
		for {
			conn, err := leases.Accept()
			if err != nil {
				return
			}
			go watchLease(conn, command.Process, log)
		}
	}()
	relay(output, log)
	if err := command.Wait(); ctx.Err() == nil {
		return errors.Join(errors.New("PgBouncer has exited"), err)
	}
	return nil
}

// raiseFileLimit lets children open as many files as the hard limit allows. containerd 2
// sets the soft one to 1,024, fewer than a pooler's connections, and PgBouncer keeps it.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// watchLease ends the pause unless its holder writes a byte in time. SIGUSR2 is PgBouncer's RESUME.
func watchLease(conn net.Conn, pgbouncer *os.Process, log *logrus.Entry) {
	defer conn.Close()
	for word := []byte{renewed}; word[0] == renewed; {
		_ = conn.SetDeadline(time.Now().Add(LongestPause))
		if _, err := conn.Read(word); err != nil {
			log.Warn("Ending a pause that the sidecar has left behind")
			_ = pgbouncer.Signal(syscall.SIGUSR2)
			return
		}
	}
}

// What the holder of a lease writes.
const (
	released byte = 1
	renewed  byte = 2
)

// Lease is taken before a pause. Unless it is released in time, the pause is ended.
type Lease struct{ conn net.Conn }

// TakeLease reaches the parent that runs on dir.
func TakeLease(dir string) (Lease, error) {
	conn, err := net.DialTimeout("unix", filepath.Join(dir, leaseFile), time.Second)
	return Lease{conn}, err
}

// Renew lets the pause last for another LongestPause. If that fails, the pause ends in time.
func (l Lease) Renew() { _, _ = l.conn.Write([]byte{renewed}) }

// Release says that the holder has ended the pause itself.
func (l Lease) Release() {
	_, _ = l.conn.Write([]byte{released})
	l.Abandon()
}

// Abandon has the parent end the pause.
func (l Lease) Abandon() { l.conn.Close() }

var (
	logLine      = regexp.MustCompile(`^\S+ \S+ \S+ \[\d+\] ([A-Z]+) (.*)`)
	refusedLogin = regexp.MustCompile(`authentication failed|login rejected|no such user`)
	levels       = map[string]logrus.Level{
		"FATAL":   logrus.ErrorLevel,
		"ERROR":   logrus.ErrorLevel,
		"WARNING": logrus.WarnLevel,
	}
)

func relay(output io.Reader, log *logrus.Entry) {
	log = log.WithField("source", "pgbouncer")
	for lines := bufio.NewScanner(output); lines.Scan(); {
		level, text := logrus.InfoLevel, lines.Text()
		if parts := logLine.FindStringSubmatch(text); parts != nil {
			text = parts[2]
			if named, known := levels[parts[1]]; known {
				level = named
			}
		}
		// The sidecar logs in for every probe and scrape, which would flood the log.
		if strings.HasSuffix(text, "pgbouncer access from unix socket") {
			continue
		}
		if isOfClientLogin(level, text) {
			logging.Verbatim(log).Log(level, text)
		} else {
			log.Log(level, text)
		}
	}
}

// isOfClientLogin finds the lines that an audit needs each of: who came, who left and who was refused.
func isOfClientLogin(level logrus.Level, text string) bool {
	return strings.HasPrefix(text, "C-") && (level == logrus.InfoLevel || refusedLogin.MatchString(text))
}
