package main

import (
	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/host/pod"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "check-upgrade LEADER",
		Short: "Rehearse a major upgrade, in a pod that the operator has made for that",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return pod.CheckUpgrade(command.Context(), args[0])
		},
	})
}
