package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit codes of check, besides 0.
const (
	cannotRun  = 1
	cannotRead = 2
)

func init() {
	quit := func(code int, err error) error {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(code)
		return err
	}
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Say what becomes of each key of a Patroni configuration",
		Long: "Say what becomes of each key of a Patroni configuration. It contacts nothing.\n" + sourceHelp +
			"\nIt exits 0 if the member could run, 1 if something is unsupported, missing or invalid, " +
			"and 2 if FILE cannot be read.",
		RunE: func(command *cobra.Command, args []string) error {
			if err := cobra.MaximumNArgs(1)(command, args); err != nil {
				return quit(cannotRead, err)
			}
			file, findings, err := source(args).Load(command.Context())
			if err != nil {
				return quit(cannotRead, err)
			}
			// The output may block, as in a pager, and there is nothing to clean up.
			signal.Reset(syscall.SIGTERM, syscall.SIGINT)
			findings = findings.With(file.Backups.CheckDirectories())
			for _, finding := range findings {
				fmt.Fprintln(command.OutOrStdout(), finding)
			}
			if err := findings.Err(); err != nil {
				return quit(cannotRun, fmt.Errorf("the member cannot run: %w", err))
			}
			return nil
		},
	}
	check.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return quit(cannotRead, err) })
	root.AddCommand(check)
}
