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

const storageUsage = "one of spec.backup.storages (default: the first)"

func init() {
	addSwitchover()
	addFailover()
	addPause("pause NAME", "Stop failovers, repairs and rollouts", true)
	addPause("resume NAME", "End a pause", false)
	addRestart()
	addReinit()
	addBackup()
	addRestore()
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

func addBackup() {
	var storage string
	var full, incremental bool
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		var wish v1.BackupType
		switch {
		case full:
			wish = v1.FullBackup
		case incremental:
			wish = v1.IncrementalBackup
		}
		return cli.Backup(ctx, target, t, storage, wish)
	}
	v := newVerb("backup NAME", "Take a backup", run)
	v.changing(unlimited).without("dir", "agent").printing("json", "yaml")
	v.Flags().StringVar(&storage, "storage", "", storageUsage)
	v.Flags().BoolVar(&full, "full", false, "store everything, and so begin a new chain")
	v.Flags().BoolVar(&incremental, "incremental", false, "store only the changed blocks, even if the chain is long")
	v.MarkFlagsMutuallyExclusive("full", "incremental")
}

func addRestore() {
	var storage string
	var point v1.Target
	var latest bool
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		if !latest && point.Time+point.LSN+point.RestorePoint == "" {
			return errors.New("say how far to go, with --time, --lsn, --restore-point or --latest")
		}
		return cli.Restore(ctx, target, t, storage, point)
	}
	v := newVerb("restore NAME", "Take the cluster back to a point in its backups, in place", run)
	v.changing(unlimited).without("dir", "agent").asking()
	flags := v.Flags()
	flags.StringVar(&point.Time, "time", "", "keep the commits up to this time, such as 2027-01-31T09:30:00Z")
	flags.StringVar(&point.LSN, "lsn", "", "keep the WAL before this position")
	flags.StringVar(&point.RestorePoint, "restore-point", "", "go to a point made with pg_create_restore_point")
	flags.BoolVar(&latest, "latest", false, "go to the last commit in the storage")
	flags.StringVar(&storage, "storage", "", storageUsage)
	flags.StringVar(&point.Archive, "archive", "",
		"one of the storage's archives (default: the newest that reaches the point)")
	v.MarkFlagsMutuallyExclusive("time", "lsn", "restore-point", "latest")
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
