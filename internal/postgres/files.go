package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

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

// replaceJSON is replaceFile for one of the stored formats.
func replaceJSON[T storedRole | provenSettings](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = replaceFile(path, string(data))
	return err
}

// syncTree flushes a directory. Doing many files at once lets the file system
// share journal commits, which PostgreSQL's own programs do not.
func syncTree(ctx context.Context, root string) error {
	var group errgroup.Group
	group.SetLimit(16)
	err := filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case ctx.Err() != nil:
			err = ctx.Err()
		case entry.Name() == "lost+found":
			err = fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			// Of a link to a certificate, only the entry is this member's to flush.
			if target, _ := os.Stat(path); target != nil && target.IsDir() {
				err = syncTree(ctx, path)
			}
		default:
			group.Go(func() error { return disk.Flush(path) })
		}
		return err
	})
	// The flushes that have begun are waited for even if the walk failed.
	flushErr := group.Wait()
	if err != nil || flushErr != nil {
		return errors.Join(err, flushErr)
	}
	return disk.Flush(filepath.Dir(root))
}

// removeTree is os.RemoveAll for so many files that an election must be able to interrupt it.
func removeTree(ctx context.Context, root string) error {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && ctx.Err() == nil {
			// What cannot be removed is reported below.
			_ = os.Remove(path)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(root)
}

// emptyDir keeps the directory itself, which may be a mount point.
func emptyDir(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if ignoreAbsent(err) != nil {
		return err
	}
	// As much as possible is removed, since the room may be needed.
	var failures []error
	for _, entry := range entries {
		failures = append(failures, removeTree(ctx, filepath.Join(dir, entry.Name())))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

// within gives a path from dir on, if it lies below that.
func within(dir, path string) (inside string, isInside bool) {
	return strings.CutPrefix(filepath.Clean(path), filepath.Clean(dir)+"/")
}

// moveEntries empties a directory into another of the same file system, and removes it.
func moveEntries(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return os.Remove(from)
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
