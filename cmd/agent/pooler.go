package main

import (
	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/host/pod"
)

func init() {
	var replicas bool
	command := &cobra.Command{
		Use:   "pooler",
		Short: "Run as the sidecar of a PgBouncer that the operator has made",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return pod.RunPooler(command.Context(), replicas) },
	}
	command.Flags().BoolVar(&replicas, "replicas", false, "pool the standbys' connections, not the leader's")
	root.AddCommand(command)
}
