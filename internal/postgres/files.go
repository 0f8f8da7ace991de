package postgres

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// replaceFile writes a private file in one step, unless it has the content already.
func replaceFile(path, content string) (wrote bool, err error) {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return false, nil
	}
	err = disk.Replace(path, []byte(content))
	return err == nil, err
}

// syncTree flushes a directory. Doing many files at once lets the file system
// share journal commits, which PostgreSQL's own programs do not.
func syncTree(root string) error {
	var group errgroup.Group
	group.SetLimit(16)
	err := filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Type() == fs.ModeSymlink:
			err = syncTree(path)
		default:
			group.Go(func() error { return disk.Flush(path) })
		}
		return err
	})
	return errors.Join(err, group.Wait(), disk.Flush(filepath.Dir(root)))
}

func treeSize(root string) (size int64) {
	_ = filepath.WalkDir(root+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

// emptyDir keeps the directory itself, which may be a mount point.
func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err = ignoreAbsent(err); err != nil {
		return err
	}
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return errors.Join(err, os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700))
}
