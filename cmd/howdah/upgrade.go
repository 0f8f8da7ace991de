package main

import (
	"context"

	"github.com/howdah-pg/howdah/internal/cli"
)

func init() {
	var options cli.UpgradeOptions
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Upgrade(ctx, target, t, options)
	}
	v := newVerb("upgrade NAME --to VERSION", "Check an upgrade to a later major version, and do it", run)
	v.changing(unlimited).withLogin().asking().without("dir")
	flags := v.Flags()
	flags.Int32Var(&options.To.Version, "to", 0, "the major `VERSION` of PostgreSQL")
	flags.StringVar(&options.To.Image, "image", "", "its image, on Kubernetes (default: the operator's)")
	flags.BoolVar(&options.OnlyCheck, "check", false, "only check, and change nothing")
	flags.BoolVar(&options.InPlace, "in-place", false, "upgrade in place, even where it could be done online")
	v.MarkFlagsOneRequired("to")
	v.MarkFlagsMutuallyExclusive("check", "in-place")
}
