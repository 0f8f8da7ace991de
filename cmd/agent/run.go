package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/host/standalone"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
)

const sourceHelp = "FILE is a file or a directory of .yml and .yaml files. PATRONI_* variables win over it, " +
	"and may replace it."

func source(args []string) patroni.Source {
	if len(args) == 0 {
		return patroni.NewSource("")
	}
	return patroni.NewSource(args[0])
}

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "run [FILE]",
		Short: "Run one member against etcd, from a Patroni configuration",
		Long: "Run one member against etcd, from a Patroni configuration.\n" + sourceHelp +
			"\nSIGTERM hands over and stops PostgreSQL. SIGHUP rereads the configuration.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return standalone.Run(command.Context(), source(args))
		},
	}, &cobra.Command{
		Use:   "adopt [FILE]",
		Short: "Pause a running Patroni cluster, and prepare for agents to take it over",
		Long: "Pause a running Patroni cluster, and copy its settings and its list of members for the agents.\n" +
			"Run it on the primary's host, as the user that owns the data. It restarts nothing.\n" + sourceHelp,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return standalone.Adopt(command.Context(), source(args), command.OutOrStdout())
		},
	}, &cobra.Command{
		Use:   "bootstrap [FILE]",
		Short: "Make a data directory that was restored by hand the first data of a new cluster",
		Long: "Make a data directory that was restored by hand the first data of a new cluster.\n" +
			"It ends any recovery that the data has been set up for. Run it before any agent of the cluster.\n" +
			sourceHelp,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return standalone.Bootstrap(command.Context(), source(args), command.OutOrStdout())
		},
	}, &cobra.Command{
		Use:    "child",
		Short:  "Run a member for howdah local",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return standalone.RunChild(command.Context(), os.Stdin)
		},
	})
}
