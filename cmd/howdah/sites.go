package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/cli"
)

func init() {
	addPromote()
	addSwap()
}

func addPromote() {
	var force bool
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Promote(ctx, target, t, force)
	}
	v := newVerb("promote NAME", "Have a standby cluster take writes, once its source has been demoted", run)
	v.progressing().withLogin().asking().without("dir")
	v.Flags().BoolVar(&force, "force", false, "do not wait for the source, and accept that commits may be lost")
}

// otherSite has the flags that name the second cluster of a swap.
type otherSite struct {
	name, namespace, context, loginFile string
	agents                              []string
}

func addSwap() {
	var other otherSite
	var v *verb
	run := func(ctx context.Context, from cli.Target, t *cli.Terminal) error {
		to, err := other.open(v)
		if err != nil {
			return err
		}
		return cli.Swap(ctx, from, to, t)
	}
	v = newVerb("swap NAME --to-context CONTEXT", "Move the writes to a standby cluster, and then follow that", run)
	v.progressing().withLogin().asking().without("dir")
	flags := v.Flags()
	flags.StringVar(&other.context, "to-context", "", "context of the standby cluster")
	flags.StringVar(&other.namespace, "to-namespace", "", "its namespace (default: --namespace, or its context's)")
	flags.StringVar(&other.name, "to-name", "", "its name (default: NAME)")
	flags.StringSliceVar(&other.agents, "to-agent", nil, "URLs of its agents, if it runs on hosts")
	flags.StringVar(&other.loginFile, "to-login-file", "", "file with their NAME:PASSWORD (default: as for --agent)")
	v.MarkFlagsOneRequired("to-context", "to-namespace", "to-name", "to-agent")
	v.MarkFlagsMutuallyExclusive("to-agent", "to-context")
	v.MarkFlagsMutuallyExclusive("to-agent", "to-namespace")
	v.PreRunE = func(*cobra.Command, []string) error {
		if other.loginFile != "" && len(other.agents) == 0 {
			return errors.New("--to-login-file goes only with --to-agent")
		}
		return nil
	}
}

// open goes by the first cluster's flags for all that is not given.
func (o otherSite) open(first *verb) (cli.Target, error) {
	second := *first
	if len(o.agents) > 0 {
		second.loginFile = cmp.Or(o.loginFile, first.loginFile)
		return cli.OpenAgents(o.name, o.agents, second.agentAccess())
	}
	second.overrides.CurrentContext = cmp.Or(o.context, first.overrides.CurrentContext)
	second.overrides.Context.Namespace = cmp.Or(o.namespace, first.overrides.Context.Namespace)
	return second.openResource(cmp.Or(o.name, first.Flags().Arg(0)))
}
