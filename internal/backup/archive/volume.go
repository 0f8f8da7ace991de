package archive

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// volumeBucket is a directory that several members may write to at once.
type volumeBucket string

func (b volumeBucket) file(path string) string { return filepath.Join(string(b), path) }

func (b volumeBucket) put(_ context.Context, path string, data []byte, replace bool) error {
	dir := filepath.Dir(b.file(path))
	if err := os.MkdirAll(dir, 0o770); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := writeAndClose(draft, data); err != nil {
		return err
	}
	publish := os.Link
	if replace {
		publish = os.Rename
	}
	if err := publish(draft.Name(), b.file(path)); err != nil {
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

func (b volumeBucket) get(_ context.Context, path string, into *bytes.Buffer) error {
	file, err := os.Open(b.file(path))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = into.ReadFrom(file)
	return err
}

func (b volumeBucket) stat(_ context.Context, path string) error {
	_, err := os.Stat(b.file(path))
	return err
}

func (b volumeBucket) list(_ context.Context, folder string) (names []string, err error) {
	entries, err := os.ReadDir(b.file(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name()+"/")
		} else if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (b volumeBucket) remove(_ context.Context, path string) error {
	err := os.Remove(b.file(path))
	// Only empty folders go.
	for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
		if os.Remove(b.file(dir)) != nil {
			break
		}
	}
	return err
}
