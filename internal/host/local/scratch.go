package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/howdah-pg/howdah/internal/contract/job"
)

// Scratch says where on this machine a job may run a server of its own.
type Scratch struct {
	// Dir gets a folder for the data, which goes when the job ends.
	Dir string
	// BinDir holds PostgreSQL's programs. If it is empty they are looked for.
	BinDir string
}

// Run carries out a job that restores its source. The job's site needs only a version and a superuser.
func (s Scratch) Run(ctx context.Context, j job.Job, tell func(job.Event)) (err error) {
	binDir, found := findPrograms(j.Site.Version, s.BinDir)
	if !found {
		return fmt.Errorf("the backup is of PostgreSQL %d, which was not found; "+
			"install it, or name its programs with --bin-dir", j.Site.Version)
	}
	folder, err := os.MkdirTemp(s.Dir, "howdah-scratch-")
	if err != nil {
		return fmt.Errorf("--scratch-dir: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	// A socket's path must be short.
	runDir, err := os.MkdirTemp("/tmp", "howdah-scratch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(runDir)

	storage := *j.Source.Storage
	archiver, err := sandboxFor(storage.Dir, folder, runDir)
	if err != nil {
		return err
	}
	defer archiver.close()
	if storage.Dir != "" {
		storage.Dir = archiver.dirs[1]
	}
	j.Source.Storage = &storage
	j.Site.DataDir, j.Site.RunDir = archiver.dirs[0]+"/data", runDir

	stop, err := startSupervisor(archiver, runDir, binDir)
	if err != nil {
		return err
	}
	defer stop()
	return job.RunAs(ctx, archiver.user, archiver.program, j, tell)
}

// sandboxFor has root's archiver run as the owner of a storage that is a directory, who can read that.
func sandboxFor(storageDir, folder, runDir string) (sandbox, error) {
	dirs, uid := []string{folder}, uint32(nobody)
	if storageDir != "" {
		info, err := os.Stat(storageDir)
		if err != nil {
			return sandbox{}, err
		}
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner != 0 {
			uid = owner
		}
		dirs = append(dirs, storageDir)
	}
	if os.Geteuid() != 0 {
		return newSandbox("archiver", uid, dirs...)
	}
	for _, own := range []string{folder, runDir} {
		if err := os.Chown(own, int(uid), nobody); err != nil {
			return sandbox{}, err
		}
	}
	return newSandbox("archiver", uid, dirs...)
}

// startSupervisor gives a function that returns once it has exited, and all that it ran.
func startSupervisor(archiver sandbox, runDir, binDir string) (stop func(), err error) {
	var uid uint32
	if archiver.user != nil {
		uid = archiver.user.Uid
	}
	where, err := newSandbox("supervisor", uid)
	if err != nil {
		return nil, err
	}
	supervisor := exec.Command(where.program, "serve", runDir, binDir)
	supervisor.Dir = "/"
	supervisor.SysProcAttr = &syscall.SysProcAttr{Credential: where.user, Setsid: true, Pdeathsig: syscall.SIGTERM}
	if err := supervisor.Start(); err != nil {
		where.close()
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	return func() {
		_ = supervisor.Process.Signal(syscall.SIGTERM) // it may have exited
		_ = supervisor.Wait()
		where.close()
	}, nil
}
