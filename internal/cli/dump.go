package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/host/local"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// DumpOptions say what to dump, and where to.
type DumpOptions struct {
	Storage string
	Point   v1.Target
	job.DumpOrder
	// File gets the archive. If it is empty, the terminal's Out does.
	File    string
	Scratch local.Scratch
}

// Dump restores a point into a scratch server, and writes an archive of pg_dump.
func Dump(ctx context.Context, shelf *Shelf, t *Terminal, options DumpOptions) error {
	t.began = time.Now()
	storage, err := shelf.index(options.Storage)
	if err != nil {
		return err
	}
	if shelf.operated != nil && options.Scratch != (local.Scratch{}) {
		return errors.New("--scratch-dir and --bin-dir are for a dump on this machine, and this one runs in a pod")
	}
	out, err := openDump(t, options.File)
	if err != nil {
		return err
	}
	defer out.discard()
	source, choice, err := shelf.choose(ctx, t, storage, options.Point)
	if err != nil {
		return err
	}
	j := job.Job{Kind: job.Dump, Source: source, Dump: options.DumpOrder}
	j.Site = job.Site{Version: choice.Backup.Version, Superuser: choice.Superuser, Preload: choice.Preload}
	if choice.Superuser == "" {
		j.Site.Superuser, j.Site.Preload = shelf.superuser, shelf.preload
	}
	if err := shelf.dump(ctx, t, j, options, out); err != nil {
		return err
	}
	if err := out.keep(); err != nil {
		return err
	}
	if isLatest := (options.Point == v1.Target{Archive: options.Point.Archive}); isLatest {
		fmt.Fprintf(t.Err, "It has at least the commits up to %s.\n", stamp(choice.Latest))
	}
	fmt.Fprintf(t.Err, "Wrote %s, which pg_restore %d or later reads.\n", health.Bytes(out.size), j.Site.Version)
	return nil
}

func (s *Shelf) dump(ctx context.Context, t *Terminal, j job.Job, options DumpOptions, out io.Writer) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	finished := false
	tell := func(event job.Event) {
		if _, err := out.Write(event.Output); err != nil {
			giveUp(err)
		}
		if work := event.Work; work != nil {
			finished = work.Backup != nil
			t.progress(fmt.Sprintf("%s (%d%%)", work.Step, work.Percent))
		}
	}
	var err error
	if s.operated != nil {
		err = s.operated.dumpInPod(ctx, t, s.resource, j, tell)
	} else {
		scratch := local.Scratch{
			Dir:    cmp.Or(options.Scratch.Dir, filepath.Dir(options.File)),
			BinDir: cmp.Or(options.Scratch.BinDir, s.binDir),
		}
		err = scratch.Run(ctx, j, tell)
	}
	if err == nil && !finished {
		err = errors.New("the dump was cut off")
	}
	return cmp.Or(context.Cause(ctx), err)
}

// dumpFile gets its name only when it is whole.
type dumpFile struct {
	out  io.Writer
	size int64
	// draft is nil for the terminal's Out.
	draft *os.File
	name  string
}

func openDump(t *Terminal, name string) (*dumpFile, error) {
	if name == "" {
		if _, isTerminal := terminalOf(t.Out); isTerminal {
			return nil, errors.New("the archive is not text; give --output FILE, or a pipe")
		}
		return &dumpFile{out: t.Out}, nil
	}
	if _, err := os.Lstat(name); err == nil {
		return nil, refuse("--output: %s exists, and is left as it is", name)
	}
	draft, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".unfinished-")
	if err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	return &dumpFile{out: draft, draft: draft, name: name}, nil
}

func (f *dumpFile) Write(data []byte) (int, error) {
	n, err := f.out.Write(data)
	f.size += int64(n)
	return n, err
}

func (f *dumpFile) keep() error {
	if f.draft == nil {
		return nil
	}
	if err := f.draft.Sync(); err != nil {
		return err
	}
	return os.Rename(f.draft.Name(), f.name)
}

func (f *dumpFile) discard() {
	if f.draft != nil {
		_ = f.draft.Close()
		_ = os.Remove(f.draft.Name()) // it is gone if it was kept
	}
}
