package local

import (
	"context"
	"errors"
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
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Options say what to run, and where.
type Options struct {
	File, Dir string
	// BinDir holds PostgreSQL's programs. If it is empty they are looked for.
	BinDir string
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
	// The last run's port keeps the URIs valid, unless it has been taken since.
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(d.Port)))
	if err != nil {
		if listener, err = net.Listen("tcp", host+":0"); err != nil {
			return err
		}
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
	members, stop, err := launch(d, resource, keys, state, binDir)
	if err != nil {
		return err
	}
	defer stop()
	announced, err := d.announce(resource, binDir, members)
	if err != nil {
		return fmt.Errorf("write %s: %w", d.file(runningFile), err)
	}
	defer announced.Close()
	go forward(listener, members)
	go d.obeyPause(ctx, members)

	if err := awaitReady(ctx, members, state.Revision(), usersync.Revision(declared)); err != nil || ctx.Err() != nil {
		return err
	}
	if err := d.writeSecrets(resource, keys, credentials); err != nil {
		return err
	}
	greet(out, d, resource, members)
	narrate(ctx, members)
	return nil
}

func launch(d *directory, resource *v1.Postgresql, keys compile.Keys, state desired.State, binDir string) (members []*member, stop func(), err error) {
	// A member that a larger run left may have the only copy of the last commits.
	for ordinal := resource.Spec.Instances; ordinal < d.Instances; ordinal++ {
		name := resource.MemberName(ordinal)
		if _, err := os.Stat(d.file("members", name)); err == nil {
			logrus.Warn(name + " is run too, since it has data; once another member leads, stop and remove " + d.file("members", name))
			state.Members = append(state.Members, desired.Member{Name: name, Priority: math.MinInt32})
		}
	}
	addresses, err := freeAddresses(1 + 2*len(state.Members))
	if err = errors.Join(err, os.MkdirAll(d.file("logs"), 0o700)); err != nil {
		return nil, nil, err
	}
	login, err := d.renewLogin()
	if err != nil {
		return nil, nil, err
	}
	where, err := setStage(d.file("members"))
	if err != nil {
		return nil, nil, err
	}
	etcd, stopEtcd, err := startEtcd(d, keys, addresses[0])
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
		address := report.Address{API: addresses[1+2*i], Postgres: addresses[2+2*i]}
		m := &member{logPath: d.file("logs", wanted.Name+".log"), orders: standalone.Orders{State: state, File: patroni.File{
			Scope: d.Name, Name: wanted.Name, APIListen: address.API, PostgresListen: address.Postgres, Address: address,
			Etcd: etcd, DataDir: filepath.Join(where.members, wanted.Name, "data"), BinDir: binDir,
			Access: api.Access{Login: login},
		}}}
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
	}, nil
}

// awaitReady also waits for the standbys, so that the first thing a user tries
// can be a failover. It says what it waits for if that takes long.
func awaitReady(ctx context.Context, members []*member, revision, usersRevision string) error {
	for tell := time.Now().Add(10 * time.Second); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if _, r := findLeader(members); r.Leading != nil && r.Leading.UsersRevision == usersRevision && r.Revision == revision {
			if r.Rejected != "" {
				return fmt.Errorf("spec.parameters or spec.hba: %s", r.Rejected)
			}
			if r.Leading.Commits && !slices.ContainsFunc(r.Leading.Standbys, func(s report.Replica) bool { return !s.Voter || !s.Streaming }) {
				// What blocks an entry may need a running server to be mended.
				for _, failure := range r.Leading.UserFailures {
					logrus.Errorf("%s %q: %s", failure.Kind, failure.Name, failure.Message)
				}
				return nil
			}
		}
		if time.Now().After(tell) {
			tell = time.Now().Add(10 * time.Second)
			for _, m := range members {
				if r := m.report(); r.Message != "" {
					logrus.WithField("log", m.logPath).Info(r.Name + ": " + r.Message)
				}
			}
		}
	}
	return nil
}

func greet(out io.Writer, d *directory, resource *v1.Postgresql, members []*member) {
	fmt.Fprintf(out, "%s is ready. Ctrl-C stops it.\n\n", d.Name)
	for _, m := range members {
		file := m.orders.File
		fmt.Fprintf(out, "  %s  %-8s PostgreSQL %s  http://%s/cluster\n", file.Name, m.report().Role, file.Address.Postgres, file.Address.API)
	}
	users := compile.Logins(resource)
	fmt.Fprintf(out, "\n  psql \"$(cat %s)\"\n", d.file("secrets", compile.SecretName(d.Name, users[min(1, len(users)-1)].Name), "uri"))
	fmt.Fprintf(out, "  howdah status --dir %s\n\n", d.path)
}

// narrate tells of each change of leader, until ctx ends.
func narrate(ctx context.Context, members []*member) {
	_, last := findLeader(members)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if leader, r := findLeader(members); leader != nil && r.Term != last.Term {
			logrus.Infof("%s leads in term %d", r.Name, r.Term)
			last = r
		}
	}
}
