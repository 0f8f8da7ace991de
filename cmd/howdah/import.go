package main

import (
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/migrate/zalando"
	"github.com/howdah-pg/howdah/internal/sys/input"
)

func init() {
	command := &cobra.Command{
		Use: "import", Short: "Convert another operator's manifests", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(importZalando())
	root.AddCommand(command)
}

func importZalando() *cobra.Command {
	var options zalando.Options
	var follow, dump bool
	command := &cobra.Command{
		Use:   "zalando FILE",
		Short: "Print Howdah resources for the Zalando operator's manifests",
		Long: `Print Howdah resources for the acid.zalan.do/v1 manifests in FILE, or with - in standard input.
It contacts nothing. Standard error names all that is not carried over, and what to do instead.
If a manifest cannot be converted, it prints no resource, gives the line and the cause, and exits 1.`,
		Example: "  kubectl get postgresqls.acid.zalan.do shop -o yaml | howdah import zalando --follow - >new.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("version") {
				if err := zalando.CheckVersion(options.Version); err != nil {
					return fmt.Errorf("--version: %w", err)
				}
			}
			if follow {
				options.Move = zalando.MoveByFollowing
			} else if dump {
				options.Move = zalando.MoveByDump
			}
			return convertManifests(command, args[0], options)
		},
	}
	flags := command.Flags()
	flags.Int32Var(&options.Version, "version", 0, "use PostgreSQL `N` in place of each manifest's major version")
	flags.StringVar(&options.Name, "name", "",
		"the new cluster's name, in which {name} is the old one "+
			"(default {name}, or {name}-howdah with --follow or --dump)")
	flags.BoolVar(&follow, "follow", false, "make a standby cluster that follows the old one")
	flags.BoolVar(&dump, "dump", false,
		"copy the old cluster's data by dump and restore, which reaches a later version")
	command.MarkFlagsMutuallyExclusive("follow", "dump")
	return command
}

// readManifests waits for as long as the program that feeds it takes.
func readManifests(command *cobra.Command, path string) ([]byte, error) {
	return input.Interruptible(command.Context(), func() ([]byte, error) {
		if path == "-" {
			return io.ReadAll(io.LimitReader(command.InOrStdin(), int64(zalando.SizeLimit)+1))
		}
		return input.ReadFile(path, zalando.SizeLimit)
	})
}

func convertManifests(command *cobra.Command, path string, options zalando.Options) error {
	data, err := readManifests(command, path)
	if err != nil {
		return err
	}
	result, err := input.Within(command.Context(), input.Export.Time, func() (zalando.Result, error) {
		return zalando.Import(data, options), nil
	})
	if err != nil {
		return err
	}
	// The output may block, as in a pager, and there is nothing to clean up.
	signal.Reset(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	for _, note := range result.Notes {
		command.PrintErrln("note:", note)
	}
	for _, fault := range result.Faults {
		command.PrintErrln("error:", fault)
	}
	if len(result.Faults) > 0 {
		return errors.New("nothing was converted")
	}
	_, err = command.OutOrStdout().Write(result.Resources)
	return err
}
