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

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Event is news of a job.
type Event struct {
	Archive *report.Archive `json:",omitempty"`
	Work    *report.Work    `json:",omitempty"`
	Notice  *report.Notice  `json:",omitempty"`
	// Renew names a storage whose present credentials are wanted. Run answers that itself.
	Renew string `json:",omitempty"`
	// Failure ends the job.
	Failure string `json:",omitempty"`
}

// Run returns once the process has exited.
func Run(ctx context.Context, program string, job Job, tell func(Event)) error {
	command := exec.CommandContext(ctx, program, "work")
	command.Stderr = os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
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
	_ = json.NewEncoder(input).Encode(job) // if this fails, so does the process
	renew := job.Renew
	if renew == nil {
		renew = job.Storage
	}
	var failure string
	for decoder := json.NewDecoder(output); ; {
		var event Event
		if decoder.Decode(&event) != nil {
			break
		}
		failure = event.Failure
		switch {
		case failure != "":
		case event.Renew != "":
			_ = json.NewEncoder(input).Encode(renew(event.Renew))
		default:
			tell(event)
		}
	}
	switch err := command.Wait(); {
	case failure != "":
		return errors.New(failure)
	case err != nil:
		return fmt.Errorf("the archiver ended: %w", errors.Join(ctx.Err(), err))
	}
	return nil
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
