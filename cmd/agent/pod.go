package main

import (
	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/host/pod"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "pod",
		Short: "Run as the sidecar of a pod that the operator has made",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return pod.Run(command.Context()) },
	})
}
