// Package job runs the archiver, a child process that does the agent's heavy work.
// It reads one Job as JSON, writes an Event for each change, and exits when the
// job or its input ends.
package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Kind says what a job does.
type Kind string

// The kinds of job.
const (
	// Ship archives a running server's WAL until it is stopped.
	Ship Kind = "ship"
	// Flush archives the last WAL of a primary that has stopped cleanly.
	Flush Kind = "flush"
	// Backup takes one from a running server.
	Backup Kind = "backup"
	// Seed fills a data directory from a source. It leaves a stopped standby, or
	// after an import a stopped primary.
	Seed Kind = "seed"
	// Follow feeds a running standby from an archive. Unless the source is still
	// to be followed, it ends with the last WAL.
	Follow Kind = "follow"
	// CheckUnused tells of a Notice unless the storages are seen to hold no backup.
	CheckUnused Kind = "check-unused"
	// CheckUndo fails unless a restore in place could be undone, once it has been sealed.
	CheckUndo Kind = "check-undo"
	// Seal archives the last WAL of a member that has been fenced for a restore in place.
	Seal Kind = "seal"
)

// Job is one piece of work.
type Job struct {
	Kind Kind
	Site Site

	Backup desired.Backup
	// Archive is the one to write to, while the server is on Timeline.
	Archive  string
	Timeline ha.Timeline
	// Order is the backup's to take, or the last finished one.
	Order string
	// Verified is a backup that retention leaves.
	Verified string

	Source desired.Source
	// Cluster, if not empty, limits a restore to the archives whose ids begin so.
	Cluster string
	// Asked is a time that the archive is to reach. A Ship that is begun anew sends
	// all WAL at once, a Seed waits a moment for that, and a Flush or a Seal vouches for it.
	Asked time.Time
	// Serving says that there is a primary, whose commits "the latest" must include.
	Serving bool
	// NeedsBackup has a CheckUndo wait for a backup that leads to the present.
	NeedsBackup bool
	// End is where the WAL of a Seal ends, as the member was fenced in Term.
	End  ha.Position
	Term ha.Term
}

// ArchiveOf names the archive of a record. A new epoch leaves the history of the
// old one, and so gets an archive of its own.
func ArchiveOf(record *ha.Record) string { return fmt.Sprintf("%s-%d", record.Cluster, record.Epoch) }

// SiblingsOf gives what the ids of all archives of the same record begin with.
func SiblingsOf(archive string) string { return archive[:strings.LastIndex(archive, "-")+1] }

// Event is news of a job.
type Event struct {
	Archive *report.Archive `json:",omitempty"`
	Work    *report.Work    `json:",omitempty"`
	Notice  *report.Notice  `json:",omitempty"`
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
	var failure string
	for decoder := json.NewDecoder(output); ; {
		var event Event
		if decoder.Decode(&event) != nil {
			break
		}
		failure = event.Failure
		if failure == "" {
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
	if err := json.NewDecoder(input).Decode(&job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	ctx, orphaned := context.WithCancel(context.Background())
	defer orphaned()
	go func() {
		_, _ = io.Copy(io.Discard, input)
		orphaned()
	}()
	tell := func(event Event) { _ = json.NewEncoder(output).Encode(event) }
	if err := do(ctx, job, tell); err != nil {
		tell(Event{Failure: err.Error()})
	}
	return nil
}

// Meter tells of a job's progress, in steps of five percent.
type Meter struct {
	Tell func(Event)
	work report.Work
}

// Begin starts a step.
func (m *Meter) Begin(format string, args ...any) {
	m.work = report.Work{Step: fmt.Sprintf(format, args...)}
	m.Tell(Event{Work: &m.work})
}

// Advance says how far the step has come.
func (m *Meter) Advance(done, total int64) {
	if percent := int32(min(done*20/max(total, 1), 19) * 5); percent > m.work.Percent {
		m.work.Percent = percent
		m.Tell(Event{Work: &m.work})
	}
}

// Finish names the backup that the job made or restored.
func (m *Meter) Finish(backup report.Backup) {
	m.work.Percent, m.work.Backup = 100, &backup
	m.Tell(Event{Work: &m.work})
}
