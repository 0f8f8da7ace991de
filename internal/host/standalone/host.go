// Package standalone runs a member outside Kubernetes, against etcd.
package standalone

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// handoverLimit bounds the time that a member which is to leave spends neither handing over nor stopping.
const handoverLimit = 90 * time.Second

// prepare checks that this host can run the member, and touches no data.
func prepare(file patroni.File) (config agent.Config, err error) {
	if os.Geteuid() == 0 {
		return config, errors.New("PostgreSQL does not run as root; start the agent as the user that owns the data")
	}
	account, err := user.Current()
	if err != nil {
		return config, fmt.Errorf("find this user's name: %w", err)
	}
	if _, err := exec.LookPath(filepath.Join(file.BinDir, "postgres")); err != nil && !file.Arbiter {
		return config, fmt.Errorf("postgresql.bin_dir: %w", err)
	}
	supervisor, err := Sibling("supervisor")
	if err != nil && !file.Arbiter {
		return config, err
	}
	log := logrus.WithFields(logrus.Fields{"cluster": file.Scope, "member": file.Name})
	config = agent.Config{
		Cluster: file.Scope,
		Address: file.Address,
		Config: postgres.Config{
			Name:     file.Name,
			DataDir:  file.DataDir,
			StateDir: stateDir(file),
			BinDir:   file.BinDir,
			OSUser:   account.Username,
			Log:      log,
		},
	}
	// It is needed only for backups, whose failure then names it.
	archiver, _ := Sibling("archiver")
	config.Archiver = cmp.Or(archiver, "archiver")
	config.ListenHosts, config.Port = patroni.SplitListen(file.PostgresListen)
	etcd, err := etcdstore.New(file.Etcd, log)
	if err != nil {
		return config, err
	}
	config.Store, config.Home = etcd, etcd.Home
	config.Listener, err = net.Listen("tcp", strings.TrimPrefix(file.APIListen, "*"))
	if err != nil {
		return config, fmt.Errorf("restapi.listen: %w", err)
	}
	if err := os.MkdirAll(config.StateDir, 0o700); err != nil {
		return config, fmt.Errorf("postgresql.data_dir: the agent keeps its state beside it: %w", err)
	}
	config.RunDir = RunDir(os.Geteuid(), file.DataDir)
	if err := disk.MakePrivate(config.RunDir); err != nil {
		return config, err
	}
	config.StartSupervisor = spawner(supervisor, "serve", config.RunDir, file.BinDir)
	return config, nil
}

func stateDir(file patroni.File) string { return file.DataDir + ".howdah" }

// Sibling finds another of Howdah's programs beside this one, or else in PATH.
func Sibling(name string) (string, error) {
	// The name by which it was started may lead where the true path is closed.
	started, _ := exec.LookPath(os.Args[0])
	self, _ := os.Executable()
	candidates := []string{filepath.Join(filepath.Dir(self), name), filepath.Join(filepath.Dir(started), name), name}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("the program %s is neither beside %s nor in PATH", name, self)
}

// RunDir is where the member with the given data keeps its sockets. It is not
// beside the data, since a socket's path must be short and that disk may fill.
func RunDir(uid int, dataDir string) string {
	sum := sha256.Sum256([]byte(dataDir))
	return fmt.Sprintf("/tmp/howdah-%d-%x", uid, sum[:8])
}

// spawner starts a program that outlives this one, unless its last is still alive.
func spawner(program string, args ...string) func() error {
	alive := make(chan struct{}, 1)
	return func() error {
		select {
		case alive <- struct{}{}:
		default:
			return nil
		}
		command := exec.Command(program, args...)
		command.Stdout = os.Stderr
		command.Stderr = os.Stderr
		command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err := command.Start()
		go func() {
			_ = command.Wait()
			<-alive
		}()
		return err
	}
}

// serve runs an agent until leave ends, and then hands over and stops.
func serve(leave context.Context, member *agent.Agent, runDir string) error {
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(leave))
	defer giveUp(nil)
	defer context.AfterFunc(leave, func() {
		member.Leave()
		leaving, cancel := retry.WhileBusy(ctx, handoverLimit, func() bool {
			self := member.Cluster().Self
			return report.AtWork(self.Role, self.Reason)
		})
		defer cancel()
		<-leaving.Done()
		giveUp(errors.New("PostgreSQL did not stop in time"))
	})()
	runErr := member.Run(ctx)
	gaveUp := context.Cause(ctx)
	if err := errors.Join(runErr, gaveUp); err != nil {
		return err
	}
	return os.RemoveAll(runDir)
}

func (m *member) dataFile(name string) string { return filepath.Join(m.config.DataDir, name) }
