package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/cli"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const storageUsage = "one of the cluster's storages (default: the first)"

func init() {
	addBackup()
	addBackups()
	addRestore()
	addDump()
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
	v.changing(unlimited).withLogin().printing("json", "yaml")
	v.Flags().StringVar(&storage, "storage", "", storageUsage)
	v.Flags().BoolVar(&full, "full", false, "store everything, and so begin a new chain")
	v.Flags().BoolVar(&incremental, "incremental", false, "store only the changed blocks, even if the chain is long")
	v.MarkFlagsMutuallyExclusive("full", "incremental")
}

func addBackups() {
	var storage string
	v := newVerb("backups [NAME]", "List what the storages hold, even if the cluster is gone", nil)
	shelf := v.without("agent").printing("json", "yaml").shelfFlags()
	v.Flags().StringVar(&storage, "storage", "", "only this one of the cluster's storages")
	v.RunE = shelf.run(func(ctx context.Context, shelf *cli.Shelf) error {
		return cli.Backups(ctx, shelf, &v.terminal, storage)
	})
}

func addRestore() {
	var options cli.IntoOptions
	var cancel bool
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		if cancel {
			return cli.CancelRestore(ctx, target, t)
		}
		return cli.Restore(ctx, target, t, options.Storage, options.Point)
	}
	v := newVerb("restore NAME", "Go back to a point in the backups, in place or in a new cluster", run)
	shelf := v.changing(unlimited).withLogin().asking().shelfFlags()
	checkPoint := v.pointFlags(&options.Storage, &options.Point)
	flags := v.Flags()
	flags.StringVar(&options.Name, "into", "", "make a new cluster of this name, and leave the old one alone")
	flags.BoolVar(&options.DryRun, "dry-run", false, "with --into, only print the new resource")
	flags.BoolVar(&cancel, "cancel", false, "withdraw a restore in place that has not replaced the data yet")
	for _, other := range []string{"into", "time", "lsn", "restore-point", "latest", "storage", "archive"} {
		v.MarkFlagsMutuallyExclusive("cancel", other)
	}
	// The new cluster needs the key in a Secret.
	v.MarkFlagsMutuallyExclusive("into", "key-file")
	inPlace := v.RunE
	into := shelf.run(func(ctx context.Context, shelf *cli.Shelf) error {
		return cli.RestoreInto(ctx, shelf, &v.terminal, options, v.openKubernetes)
	})
	v.RunE = func(command *cobra.Command, args []string) error {
		if err := checkPoint(); err != nil && !cancel {
			return err
		}
		switch {
		case options.Name != "":
			return into(command, args)
		case flags.Changed("into"):
			// An unset variable in a script must not replace the cluster's data.
			return errors.New("--into is empty")
		}
		if flag := v.firstGiven(append(locationFlags, "file", "location", "dry-run")); flag != "" {
			return fmt.Errorf("--%s goes only with --into", flag)
		}
		return inPlace(command, args)
	}
}

func addDump() {
	var options cli.DumpOptions
	v := newVerb("dump [NAME] --database DATABASE", "Write a pg_dump archive of a point in the backups", nil)
	shelf := v.without("agent").shelfFlags()
	checkPoint := v.pointFlags(&options.Storage, &options.Point)
	flags := v.Flags()
	flags.StringVarP(&options.Database, "database", "d", "", "the database to dump")
	flags.StringArrayVarP(&options.Tables, "table", "t", nil,
		"only this table and its partitions, named as in SQL; it may be repeated")
	flags.StringVarP(&options.File, "output", "o", "", "a new file for the archive (default: standard output)")
	flags.StringVar(&options.Scratch.Dir, "scratch-dir", "",
		"where to restore the whole data meanwhile (default: beside the output)")
	flags.StringVar(&options.Scratch.BinDir, "bin-dir", "", "directory of PostgreSQL's programs on this machine")
	v.MarkFlagsOneRequired("database")
	v.PreRunE = func(*cobra.Command, []string) error { return checkPoint() }
	v.RunE = shelf.run(func(ctx context.Context, shelf *cli.Shelf) error {
		return cli.Dump(ctx, shelf, &v.terminal, options)
	})
}

// pointFlags gives a check that one of them has been used.
func (v *verb) pointFlags(storage *string, point *v1.Target) (check func() error) {
	flags := v.Flags()
	flags.StringVar(&point.Time, "time", "", "keep the commits up to this time, such as 2027-01-31T09:30:00Z")
	flags.StringVar(&point.LSN, "lsn", "", "keep the WAL before this position")
	flags.StringVar(&point.RestorePoint, "restore-point", "", "go to a point made with pg_create_restore_point")
	latest := flags.Bool("latest", false, "go to the last commit in the storage")
	flags.StringVar(storage, "storage", "", storageUsage)
	flags.StringVar(&point.Archive, "archive", "",
		"one of the storage's archives (default: the newest that reaches the point)")
	v.MarkFlagsMutuallyExclusive("time", "lsn", "restore-point", "latest")
	return func() error {
		if !*latest && point.Time+point.LSN+point.RestorePoint == "" {
			return errors.New("say how far to go, with --time, --lsn, --restore-point or --latest")
		}
		return nil
	}
}

// locationFlags say more about --location.
var locationFlags = []string{"endpoint", "key-file", "credentials-secret", "encryption-secret"}

// shelfFlags name storages without a cluster.
type shelfFlags struct {
	*verb
	file     string
	location cli.Location
}

func (v *verb) shelfFlags() *shelfFlags {
	s := &shelfFlags{verb: v}
	flags := v.Flags()
	flags.StringVarP(&s.file, "file", "f", "", "take the storages from a manifest or a member's file")
	flags.StringVar(&s.location.URL, "location", "",
		"a storage: s3://BUCKET/PATH, gs://BUCKET/PATH, azure://ACCOUNT/CONTAINER/PATH or a directory")
	flags.StringVar(&s.location.Endpoint, "endpoint", "", "the service of --location, if it is not the cloud's own")
	flags.StringVar(&s.location.KeyFile, "key-file", "", "the age keys of --location")
	flags.StringVar(&s.location.CredentialsSecret, "credentials-secret", "",
		"the Secret with the credentials of --location (default: ask the environment)")
	flags.StringVar(&s.location.EncryptionSecret, "encryption-secret", "", "the Secret with the age keys of --location")
	v.MarkFlagsMutuallyExclusive("file", "location", "dir", "agent")
	v.MarkFlagsMutuallyExclusive("key-file", "encryption-secret")
	return s
}

func (v *verb) firstGiven(flags []string) string {
	for _, flag := range flags {
		if v.Flags().Changed(flag) {
			return flag
		}
	}
	return ""
}

func (s *shelfFlags) run(do func(context.Context, *cli.Shelf) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		shelf, err := s.openShelf(command.Context(), args)
		if err != nil {
			return err
		}
		s.attachTerminal()
		return do(command.Context(), shelf)
	}
}

func (s *shelfFlags) openShelf(ctx context.Context, args []string) (*cli.Shelf, error) {
	if flag := s.firstGiven(locationFlags); flag != "" && s.location.URL == "" {
		return nil, fmt.Errorf("--%s goes only with --location", flag)
	}
	switch flag := s.firstGiven([]string{"file", "location"}); {
	case flag != "" && len(args) > 0:
		return nil, fmt.Errorf("--%s stands for the cluster's name, so leave out %s", flag, strings.Join(args, " "))
	case s.file != "":
		return cli.ShelfOfFile(ctx, s.file, s.openKubernetes)
	case s.location.URL != "":
		return cli.ShelfAt(ctx, s.location, s.openKubernetes)
	case flag != "":
		return nil, fmt.Errorf("--%s is empty", flag)
	}
	target, err := s.open(args)
	if err != nil {
		return nil, err
	}
	return cli.ShelfOf(ctx, target)
}
