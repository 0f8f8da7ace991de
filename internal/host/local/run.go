package local

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/hba"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/host/standalone"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/postgres/usersync"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// quietTime is how long a start may take before it says what it waits for.
const quietTime = 10 * time.Second

// Options say what to run, and where.
type Options struct {
	File, Dir string
	// BinDir holds PostgreSQL's programs. If it is empty they are looked for.
	BinDir string
	// OldBinDir is the same for data of an earlier major version, which is upgraded.
	OldBinDir string
}

// Run runs a cluster until ctx ends, and then stops it cleanly.
func Run(ctx context.Context, options Options, out io.Writer) error {
	resource, notes, err := ReadResource(ctx, options.File)
	if err != nil {
		return err
	}
	for _, note := range notes {
		logrus.Info(note)
	}
	binDir, err := findPostgres(resource.Spec.Version, options.BinDir)
	if err != nil {
		return err
	}
	d, err := openDirectory(options.Dir, resource)
	if err != nil {
		return err
	}
	defer d.lock.Close()
	listener, err := listenOnLastPort(d.Port)
	if err != nil {
		return err
	}
	defer listener.Close()
	d.Port = listener.Addr().(*net.TCPAddr).Port
	credentials, err := d.credentials(resource)
	if err != nil {
		return err
	}
	keys, err := d.renewKeys(resource)
	if err != nil {
		return err
	}
	declared, err := compile.Users(resource, keys, credentials)
	if err != nil {
		return err
	}
	state := compile.State(resource, keys, declared)
	state.Ident = ownerMappings()
	if err := hba.Check(state); err != nil {
		return err
	}
	if err := d.addBackups(&state, resource); err != nil {
		return err
	}
	if err := d.planUpgrade(&state, binDir, options.OldBinDir); err != nil {
		return err
	}
	members, stop, err := launch(d, resource, keys, &state, binDir)
	if err != nil {
		return err
	}
	defer stop()
	announced, err := d.announce(resource, binDir, members)
	if err != nil {
		return fmt.Errorf("write %s: %w", d.file(runningFile), err)
	}
	defer announced.Close()
	port := &leaderPort{members: members}
	go port.serve(listener)
	go d.obeyOverrides(ctx, members)
	go d.followQueries(ctx, resource, members)

	if err := d.awaitUpgrade(ctx, members, state.Upgrade); err != nil || ctx.Err() != nil {
		return err
	}
	err = awaitReady(ctx, members, state.Revision(), usersync.Revision(declared))
	if err != nil || ctx.Err() != nil {
		return err
	}
	if err := d.writeSecrets(resource, keys, credentials); err != nil {
		return err
	}
	printConnectionHelp(out, d, resource, members)
	port.watch(ctx)
	return nil
}

// listenOnLastPort keeps the last run's URIs valid, unless its port has been taken since.
func listenOnLastPort(port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return net.Listen("tcp", host+":0")
	}
	return listener, nil
}

// launch starts etcd and the members.
func launch(
	d *directory, resource *v1.Postgresql, keys compile.Keys, state *desired.State, binDir string,
) (members []*member, stop func(), err error) {
	// A member that a larger run left may have the only copy of the last commits.
	for ordinal := resource.Spec.Instances; ordinal < d.Instances; ordinal++ {
		name := resource.MemberName(ordinal)
		if _, err := os.Stat(d.file("members", name)); err == nil {
			logrus.Warn(name + " is run too, since it has data; once another member leads, stop and remove " +
				d.file("members", name))
			state.Members = append(state.Members, desired.Member{Name: name, Priority: math.MinInt32})
		}
	}
	ports, err := reservePorts(1 + 2*len(state.Members))
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			ports.release()
		}
	}()
	if err := os.MkdirAll(d.file("logs"), 0o700); err != nil {
		return nil, nil, err
	}
	login, err := d.renewLogin()
	if err != nil {
		return nil, nil, err
	}
	where, err := d.makeSandbox(state)
	if err != nil {
		return nil, nil, err
	}
	etcd, stopEtcd, err := startEtcd(d, keys, ports.addresses[0])
	if err != nil {
		where.close()
		return nil, nil, err
	}
	for _, wanted := range state.Members {
		if _, err := os.Stat(d.file("members", wanted.Name, "data")); err == nil {
			state.MayHoldData = append(state.MayHoldData, wanted.Name)
		}
	}
	for i, wanted := range state.Members {
		address := report.Address{API: ports.addresses[1+2*i], Postgres: ports.addresses[2+2*i]}
		file := patroni.File{
			Scope:          d.Name,
			Name:           wanted.Name,
			APIListen:      address.API,
			PostgresListen: address.Postgres,
			Address:        address,
			Etcd:           etcd,
			DataDir:        filepath.Join(where.dirs[0], wanted.Name, "data"),
			BinDir:         binDir,
			Access:         api.Access{Login: login},
			Backups:        patroni.Backups{Plan: compile.Plan(&resource.Spec)},
		}
		m := &member{logPath: d.file("logs", wanted.Name+".log"), orders: standalone.Orders{State: *state, File: file}}
		m.start(where)
		members = append(members, m)
	}
	return members, func() {
		// With the standbys gone first, the leader has nobody to hand over to.
		leader, _ := findLeader(members)
		standbys := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m == leader })
		for _, group := range [][]*member{standbys, members} {
			for _, m := range group {
				m.stop()
			}
			for _, m := range group {
				<-m.stopped
			}
		}
		stopEtcd()
		where.close()
		ports.release()
	}, nil
}

// awaitReady also waits for the standbys, so that the first thing a user tries
// can be a failover. It says what it waits for if that takes long.
func awaitReady(ctx context.Context, members []*member, revision, usersRevision string) error {
	tellAt := time.Now().Add(quietTime)
	var leader report.Member
	interrupted := retry.Until(ctx, retry.Every(50*time.Millisecond), func() bool {
		_, leader = findLeader(members)
		hasState := leader.Leading != nil && leader.Revision == revision &&
			leader.Leading.UsersRevision == usersRevision
		if hasState && (leader.Rejected != "" || canFailOver(leader.Leading)) {
			return true
		}
		if time.Now().After(tellAt) {
			tellAt = time.Now().Add(quietTime)
			logMessages(members)
		}
		return false
	})
	if interrupted != nil {
		return nil // Ctrl-C is how a run ends, and no failure
	}
	if leader.Rejected != "" {
		return fmt.Errorf("spec.parameters or spec.hba: %s", leader.Rejected)
	}
	// These do not end the run, since it may take a running server to mend them.
	for _, failure := range leader.Leading.UserFailures {
		logrus.Errorf("%s %q: %s", failure.Kind, failure.Name, failure.Message)
	}
	return nil
}

// canFailOver tells whether the leader commits, and each of its standbys streams and votes.
func canFailOver(leading *report.Leading) bool {
	isBehind := func(standby report.Replica) bool { return !standby.AtWork() }
	return leading.Commits && !slices.ContainsFunc(leading.Standbys, isBehind)
}

func logMessages(members []*member) {
	for _, m := range members {
		if r := m.report(); r.Message != "" {
			logrus.WithField("log", m.logPath).Info(r.Name + ": " + r.Message)
		}
	}
}

func printConnectionHelp(out io.Writer, d *directory, resource *v1.Postgresql, members []*member) {
	fmt.Fprintf(out, "%s is ready. Ctrl-C stops it.\n\n", d.Name)
	for _, m := range members {
		file := m.orders.File
		fmt.Fprintf(out, "  %s  %-8s PostgreSQL %s  http://%s/cluster\n",
			file.Name, m.report().Role, file.Address.Postgres, file.Address.API)
	}
	// The superuser comes first, and is shown only if no other user can log in.
	users := compile.Logins(resource)
	secret := compile.SecretName(d.Name, users[min(1, len(users)-1)].Name)
	fmt.Fprintf(out, "\n  psql \"$(cat %s)\"\n", d.file("secrets", secret, "uri"))
	fmt.Fprintf(out, "  howdah status --dir %s\n\n", d.path)
}
