// Command howdah is the command line for people.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

// root holds the commands, each of which adds itself in its own file.
var root = &cobra.Command{
	Use:           "howdah",
	Short:         "Highly available PostgreSQL",
	Version:       version.String(),
	SilenceUsage:  true,
	SilenceErrors: true,
}

func main() {
	// kubectl finds a plugin, and its completion, by these names.
	switch filepath.Base(os.Args[0]) {
	case "kubectl-howdah":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl howdah"}
	case "kubectl_complete-howdah":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	if err := root.ExecuteContext(ctx); err != nil {
		if message := strings.TrimSpace(err.Error()); message != "" {
			fmt.Fprintln(os.Stderr, "howdah:", message)
		}
		os.Exit(cli.ExitCode(err))
	}
}
