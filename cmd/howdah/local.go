package main

import (
	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/host/local"
)

func init() {
	var options local.Options
	command := &cobra.Command{
		Use:   "local FILE --dir DIR",
		Short: "Run a Postgresql resource as processes on this machine",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.File = args[0]
			return local.Run(command.Context(), options, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Dir, "dir", "", "directory for the data, logs and Secrets; a later run resumes from it")
	flags.StringVar(&options.OldBinDir, "old-bin-dir", "",
		"the same as --bin-dir for the version from which the data is to be upgraded")
	flags.StringVar(&options.BinDir, "bin-dir", "",
		"directory of PostgreSQL's programs (default: look in PATH and the usual places)")
	_ = command.MarkFlagRequired("dir") // fails only for an unknown flag
	root.AddCommand(command)
}
