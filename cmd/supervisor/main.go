// Command supervisor is the parent of PostgreSQL. It is static, so that it can be
// copied into any PostgreSQL image.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/pooler/bouncer"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

func main() {
	if to, program := os.Getenv(supervisor.EnvRelay), filepath.Base(os.Args[0]); to != "" {
		os.Exit(supervisor.Relay(to, program, os.Args[1:]))
	}
	flushLog := logging.UseJSON()
	defer flushLog()
	// Hardly anything outlives a request or a line of the log, so the heap would be nearly all garbage.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	if err := run(os.Args[1:]); err != nil {
		logrus.Fatal(err)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "--version":
		fmt.Println("supervisor version", version.String())
		return nil
	case len(args) == 2 && args[0] == "install":
		return install(args[1])
	case len(args) == 2 && args[0] == "pool":
		terminate, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		fields := logrus.Fields{"cluster": os.Getenv(layout.EnvCluster), "pooler": os.Getenv(layout.EnvPod)}
		return bouncer.Run(terminate, args[1], logrus.WithFields(fields))
	case len(args) >= 2 && len(args) <= 3 && args[0] == "serve":
		// The log may be a pipe to a process that has gone.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		// PostgreSQL inherits this until it has a handler, so that a reload cannot kill one that has just begun.
		signal.Ignore(syscall.SIGHUP)
		// PostgreSQL's images ask to be stopped with SIGINT.
		terminate, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		logging.Follow(strings.TrimSuffix(args[1], layout.PreviousSuffix))
		if err := os.MkdirAll(args[1], 0o700); err != nil {
			return err
		}
		if err := limitHugePages(); err != nil {
			logrus.WithError(err).Warn("PostgreSQL may take huge pages that this container has not asked for")
		}
		var binDir string
		if len(args) == 3 {
			binDir = args[2]
		}
		return supervisor.Serve(terminate, args[1], binDir)
	}
	return errors.New("usage: supervisor serve RUN_DIR [BIN_DIR] | supervisor pool RUN_DIR | " +
		"supervisor install DIR | supervisor --version")
}

// limitHugePages does nothing outside a pod.
func limitHugePages() error {
	given, inPod := os.LookupEnv(layout.EnvHugePages)
	if !inPod {
		return nil
	}
	limit, err := strconv.ParseUint(given, 10, 64)
	if err != nil {
		return fmt.Errorf("%s: %w", layout.EnvHugePages, err)
	}
	return supervisor.LimitHugePages(limit)
}

// install copies this program into dir, beside a passwd file that names the
// current user, since initdb refuses one without a name.
func install(dir string) error {
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "supervisor"), program, 0o755); err != nil {
		return err
	}
	passwd := fmt.Appendf(nil, "root:x:0:0::/root:/bin/sh\npostgres:x:%d:%d::/tmp:/bin/sh\n", os.Getuid(), os.Getgid())
	return os.WriteFile(filepath.Join(dir, "passwd"), passwd, 0o644)
}
