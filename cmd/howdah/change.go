package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/cli"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// brief is the default timeout of a change that does not take longer with more data.
const brief = 5 * time.Minute

func init() {
	var member string
	newVerb("switchover NAME", "Move the leader to a standby, losing no commit", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Switchover(ctx, target, t, member)
	}).changing(brief).withLogin().asking().memberFlag(&member, "to", "the next leader, by name or ordinal (default: any)")

	var force bool
	failover := newVerb("failover NAME --force", "Promote a member even if it lacks acknowledged commits", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Failover(ctx, target, t, member, force)
	}).changing(brief).withLogin().asking()
	failover.memberFlag(&member, "to", "the next leader, by name or ordinal (default: the one with the most WAL)")
	failover.Flags().BoolVar(&force, "force", false, "accept that commits may be lost")

	newVerb("pause NAME", "Stop failovers, repairs and rollouts", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Pause(ctx, target, t, true)
	}).changing(brief).withLogin()
	newVerb("resume NAME", "End a pause", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Pause(ctx, target, t, false)
	}).changing(brief).withLogin()

	restart := newVerb("restart NAME", "Restart PostgreSQL in place, standbys first", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Restart(ctx, target, t, member)
	}).changing(30 * time.Minute).withLogin().asking()
	restart.memberFlag(&member, "member", "only this member, by name or ordinal")
	// An unset variable in a script must not restart all.
	restart.PreRunE = func(*cobra.Command, []string) error {
		if restart.Flags().Changed("member") && member == "" {
			return errors.New("--member is empty")
		}
		return nil
	}

	reinit := newVerb("reinit NAME --member MEMBER", "Erase a standby's data, and copy the leader's", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Reinit(ctx, target, t, member)
	}).changing(0).withLogin().asking()
	reinit.memberFlag(&member, "member", "the member, by name or ordinal")
	reinit.MarkFlagsOneRequired("member")

	var storage string
	newVerb("backup NAME", "Take a backup", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Backup(ctx, target, t, storage)
	}).changing(0).without("dir", "agent").printing("json", "yaml").Flags().StringVar(&storage, "storage", "", "one of spec.backup.storages (default: the first)")

	var point v1.Target
	var latest bool
	restore := newVerb("restore NAME", "Take the cluster back to a point in its backups, in place", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		if !latest && point.Time+point.LSN+point.RestorePoint == "" {
			return errors.New("say how far to go, with --time, --lsn, --restore-point or --latest")
		}
		return cli.Restore(ctx, target, t, storage, point)
	}).changing(0).without("dir", "agent").asking()
	restore.Flags().StringVar(&point.Time, "time", "", "keep the commits up to this time, such as 2027-01-31T09:30:00Z")
	restore.Flags().StringVar(&point.LSN, "lsn", "", "keep the WAL before this position")
	restore.Flags().StringVar(&point.RestorePoint, "restore-point", "", "go to a point made with pg_create_restore_point")
	restore.Flags().BoolVar(&latest, "latest", false, "go to the last commit in the storage")
	restore.Flags().StringVar(&storage, "storage", "", "one of spec.backup.storages (default: the first)")
	restore.Flags().StringVar(&point.Archive, "archive", "", "one of the storage's archives (default: the newest that reaches the point)")
	restore.MarkFlagsMutuallyExclusive("time", "lsn", "restore-point", "latest")

	var user string
	var all bool
	rotate := newVerb("rotate NAME {USER | --all}", "Replace a user's generated password", func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Rotate(ctx, target, t, user)
	}).changing(brief).without("dir", "agent").asking()
	rotate.Flags().BoolVar(&all, "all", false, "every user with a generated password, the superuser included")
	rotate.Args = func(_ *cobra.Command, args []string) error {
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
