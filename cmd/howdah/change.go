package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/cli"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The default timeouts. A change that takes longer with more data has none.
const (
	brief     = 5 * time.Minute
	unlimited = 0
)

func init() {
	addSwitchover()
	addFailover()
	addPause("pause NAME", "Stop failovers, repairs and rollouts", true)
	addPause("resume NAME", "End a pause", false)
	addRestart()
	addReinit()
	addRotate()
}

func addSwitchover() {
	var to string
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Switchover(ctx, target, t, to)
	}
	v := newVerb("switchover NAME", "Move the leader to a standby, losing no commit", run)
	v.progressing().withLogin().asking()
	v.memberFlag(&to, "to", "the next leader, by name or ordinal (default: any)")
}

func addFailover() {
	var options cli.FailoverOptions
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Failover(ctx, target, t, options)
	}
	v := newVerb("failover NAME --force", "Promote a member even if it lacks acknowledged commits", run)
	v.progressing().withLogin().asking()
	v.memberFlag(&options.To, "to", "the next leader, by name or ordinal (default: the one with the most WAL)")
	v.Flags().BoolVar(&options.Force, "force", false, "accept that commits may be lost")
	v.Flags().BoolVar(&options.Alone, "alone", false,
		"change strict mode to quorum, so that the new leader commits without standbys")
}

func addPause(use, short string, paused bool) {
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Pause(ctx, target, t, paused)
	}
	newVerb(use, short, run).changing(brief).withLogin()
}

func addRestart() {
	var member string
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Restart(ctx, target, t, member)
	}
	v := newVerb("restart NAME", "Restart PostgreSQL in place, standbys first", run)
	v.progressing().withLogin().asking()
	v.memberFlag(&member, "member", "only this member, by name or ordinal")
	// An unset variable in a script must not restart all.
	v.PreRunE = func(*cobra.Command, []string) error {
		if v.Flags().Changed("member") && member == "" {
			return errors.New("--member is empty")
		}
		return nil
	}
}

func addReinit() {
	var member string
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Reinit(ctx, target, t, member)
	}
	v := newVerb("reinit NAME --member MEMBER", "Erase a standby's data, and copy the leader's", run)
	v.changing(unlimited).withLogin().asking()
	v.memberFlag(&member, "member", "the member, by name or ordinal")
	v.MarkFlagsOneRequired("member")
}

func addRotate() {
	var user string
	var all bool
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Rotate(ctx, target, t, user)
	}
	v := newVerb("rotate NAME {USER | --all}", "Replace a user's generated password", run)
	v.changing(brief).without("dir", "agent").asking()
	v.Flags().BoolVar(&all, "all", false, "every user with a generated password, the superuser included")
	v.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case all && len(args) <= 1:
			user = v1.AllUsers
		case !all && len(args) == 2:
			user = args[1]
		default:
			return errors.New("give the cluster's name, and a user or --all")
		}
		return nil
	}
}
