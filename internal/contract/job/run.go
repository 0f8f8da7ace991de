package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/environ"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Event is news of a job.
type Event struct {
	Archive  *report.Archive `json:",omitempty"`
	Work     *report.Work    `json:",omitempty"`
	Notice   *report.Notice  `json:",omitempty"`
	Choice   *Choice         `json:",omitempty"`
	Look     *Look           `json:",omitempty"`
	Replayed *Replayed       `json:",omitempty"`

	Holdings []report.Holding `json:",omitempty"`
	Output   []byte           `json:",omitempty"`
	// Renew names a storage whose present credentials are wanted. Run answers that itself.
	Renew string `json:",omitempty"`
	// Failure ends the job.
	Failure string `json:",omitempty"`
}

// Look is one at the archive of a cluster's source.
type Look struct {
	ha.SourceLook
	// Reached is a time before which all the source's commits are in that archive.
	Reached time.Time
}

// Replayed is the result of a Replay.
type Replayed struct {
	Summary string
	// LastEpoch is the latest that has an archive.
	LastEpoch uint64
}

// Choice is the backup from which a restore begins.
type Choice struct {
	Backup report.Backup
	// These are empty for a backup of format 1.
	Superuser, Preload string
	// Latest is the time up to which its archive has the commits.
	Latest time.Time
}

// Run returns once the process has exited.
func Run(ctx context.Context, program string, job Job, tell func(Event)) error {
	return RunAs(ctx, nil, program, job, tell)
}

// RunAs is Run for another user, unless that is nil.
func RunAs(ctx context.Context, user *syscall.Credential, program string, job Job, tell func(Event)) error {
	command := exec.CommandContext(ctx, program, "work")
	command.Stderr = os.Stderr
	command.Env = environ.Whole()
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: user}
	// A user's command may be among its children.
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	input, err := command.StdinPipe()
	if err != nil {
		return fmt.Errorf("make a pipe to the archiver: %w", err)
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return fmt.Errorf("make a pipe from the archiver: %w", err)
	}
	if err := command.Start(); err != nil {
		return fmt.Errorf("start the archiver: %w", err)
	}
	failure := Converse(input, output, job, tell)
	if err := command.Wait(); err != nil && failure == nil {
		return fmt.Errorf("the archiver ended: %w", errors.Join(ctx.Err(), err))
	}
	return failure
}

// Converse gives a job to an archiver that has been started, and returns at the end of its output.
// The error is the job's own. Whether the archiver has ended well is for the caller to find out.
func Converse(input io.Writer, output io.Reader, job Job, tell func(Event)) (failure error) {
	_ = json.NewEncoder(input).Encode(job) // if this fails, so does the process
	renew := job.Renew
	if renew == nil {
		renew = job.Storage
	}
	for decoder := json.NewDecoder(output); ; {
		var event Event
		switch err := decoder.Decode(&event); {
		case err != nil:
			return failure
		case event.Failure != "":
			failure = errors.New(event.Failure)
		case event.Renew != "":
			_ = json.NewEncoder(input).Encode(renew(event.Renew))
		default:
			tell(event)
		}
	}
}

// Serve is the other side of Run. Do may call tell from any goroutine.
func Serve(input io.Reader, output io.Writer, do func(ctx context.Context, job Job, tell func(Event)) error) error {
	var job Job
	decoder := json.NewDecoder(input)
	if err := decoder.Decode(&job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	ctx, orphaned := context.WithCancel(context.Background())
	defer orphaned()
	answers := make(chan desired.Storage, 1)
	go func() {
		defer orphaned()
		for {
			var storage desired.Storage
			if decoder.Decode(&storage) != nil {
				return
			}
			answers <- storage
		}
	}()
	tell := func(event Event) { _ = json.NewEncoder(output).Encode(event) }
	var asking sync.Mutex
	job.Renew = func(name string) desired.Storage {
		asking.Lock()
		defer asking.Unlock()
		tell(Event{Renew: name})
		select {
		case storage := <-answers:
			return storage
		case <-ctx.Done():
			return job.Storage(name)
		}
	}
	if err := do(ctx, job, tell); err != nil {
		tell(Event{Failure: err.Error()})
	}
	return nil
}
