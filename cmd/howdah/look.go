package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/howdah-pg/howdah/internal/cli"
)

func init() {
	addStatus()
	newVerb("explain [NAME]", "Say what is wrong, why, and what to do next", cli.Explain).
		printing("json", "yaml")
	newVerb("history [NAME]", "List past elections, with their causes, phases and fork points", cli.History).
		printing("json", "yaml")
	addLogs()
	addReport()
	addPsql()
}

func addStatus() {
	var watch bool
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		if watch {
			return cli.Watch(ctx, target, t)
		}
		return cli.Status(ctx, target, t)
	}
	v := newVerb("status [NAME]",
		"Show members, lag, voters, what a failover would lose, backups and certificates", run)
	v.printing("json", "yaml")
	v.Flags().BoolVarP(&watch, "watch", "w", false, "show it again whenever it changes")
	v.withFleet()
}

func addLogs() {
	var options cli.LogOptions
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Logs(ctx, target, t, options)
	}
	v := newVerb("logs [NAME]", "Show the members' logs, merged by time", run)
	v.without("agent").printing("json")
	v.memberFlag(&options.Member, "member", "only this member, by name or ordinal")
	flags := v.Flags()
	flags.StringVarP(&options.Container, "container", "c", "", "only this container (default: all of Howdah's)")
	flags.IntVar(&options.Tail, "tail", 100, "lines from the end of each log, or -1 for all")
	flags.DurationVar(&options.Since, "since", 0,
		"only lines of this last span, such as 10m, and then all of those by default")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "go on showing new lines")
	flags.BoolVarP(&options.Previous, "previous", "p", false, "the logs of the containers before their last restart")
	v.PreRun = func(*cobra.Command, []string) {
		if options.Since > 0 && !flags.Changed("tail") {
			options.Tail = -1
		}
	}
}

func addReport() {
	var file string
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Report(ctx, target, t, file)
	}
	v := newVerb("report [NAME]", "Write a support bundle with no secrets in it", run)
	v.Flags().StringVarP(&file, "file", "f", "",
		"new .tar.gz file to write, or - for the output (default: one named for the cluster and the time)")
}

func addPsql() {
	var member string
	var arguments []string
	run := func(ctx context.Context, target cli.Target, t *cli.Terminal) error {
		return cli.Psql(ctx, target, t, member, arguments)
	}
	v := newVerb("psql [NAME] [-- ARGUMENT...]", "Run psql on the leader", run)
	v.memberFlag(&member, "member", "another member than the leader, by name or ordinal")
	v.Args = func(command *cobra.Command, args []string) error {
		if dash := command.ArgsLenAtDash(); dash >= 0 {
			args, arguments = args[:dash], args[dash:]
		}
		if len(args) > 1 {
			return errors.New("psql's own arguments go after --")
		}
		return nil
	}
}
