package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// volumeBucket is a directory that several members may write to at once.
type volumeBucket string

func (b volumeBucket) file(path string) string { return filepath.Join(string(b), path) }

// volumeError takes a lack of rights for a refusal. A full or absent file system may be mended.
func volumeError(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return refusal{err}
	}
	return err
}

// checkThere keeps a volume that is not mounted from looking empty, and from being made again.
func (b volumeBucket) checkThere() error {
	if _, err := os.Stat(string(b)); err != nil {
		// The error must not pass for that of a missing file.
		return errors.New("the storage's directory is not there: " + err.Error())
	}
	return nil
}

// readError is volumeError for a file that may be missing.
func (b volumeBucket) readError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(b.checkThere(), err)
	}
	return volumeError(err)
}

func (b volumeBucket) put(_ context.Context, path string, body *upload) (err error) {
	defer func() { err = volumeError(err) }()
	if err := b.checkThere(); err != nil {
		return err
	}
	dir := filepath.Dir(b.file(path))
	if err := os.MkdirAll(dir, 0o770); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := writeAndClose(draft, body.data); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), b.file(path)); err != nil {
		return err
	}
	return disk.Flush(dir)
}

// writeAndClose returns once the data is on disk. The file is open to the group, as the folders are.
func writeAndClose(file *os.File, data []byte) (err error) {
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.Chmod(0o660); err != nil {
		return err
	}
	return file.Sync()
}

func (b volumeBucket) get(_ context.Context, path string, into io.Writer) error {
	file, err := os.Open(b.file(path))
	if err != nil {
		return b.readError(err)
	}
	return copyAndClose(into, file)
}

func (b volumeBucket) stat(_ context.Context, path string) error {
	_, err := os.Stat(b.file(path))
	return b.readError(err)
}

// list also gives the drafts that a crash has left, so that they go with their folder.
func (b volumeBucket) list(_ context.Context, folder, _ string, each func(entry) bool) error {
	dir, err := os.Open(b.file(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return b.checkThere()
	}
	if err != nil {
		return volumeError(err)
	}
	defer dir.Close()
	for {
		entries, err := dir.ReadDir(1000)
		// The folder goes with its last file.
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return volumeError(err)
		}
		for _, e := range entries {
			name := e.Name()
			if e.IsDir() {
				name += "/"
			}
			if !each(entry{name: name}) {
				return nil
			}
		}
	}
}

func (b volumeBucket) remove(_ context.Context, path string) error {
	err := os.Remove(b.file(path))
	// Only empty folders go.
	for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
		if os.Remove(b.file(dir)) != nil {
			break
		}
	}
	return volumeError(err)
}
