// Command agent manages one member of a PostgreSQL cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/sys/environ"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

// root holds the commands, each of which adds itself in its own file.
var root = &cobra.Command{
	Use:               "agent",
	Short:             "Manage one member of a highly available PostgreSQL cluster",
	Version:           version.String(),
	SilenceUsage:      true,
	SilenceErrors:     true,
	CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
}

func main() {
	environ.HideLibpqs()
	flushLog := logging.UseJSON()
	defer flushLog()
	// An agent mostly waits. With more, each message would wake several threads.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// The heap is small, so a collection is cheap, and garbage would be half of it.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	root.PersistentFlags().Var(logging.Level{}, "log-level", logging.LevelUsage)
	// A log that nobody reads any more must not end the agent.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := root.ExecuteContext(ctx); err != nil {
		logrus.Fatal(err)
	}
}
