// Package disk writes private files in one step, and flushes.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace shows readers the old content or the new. It does not wait for the disk,
// so it suits what is written anew after a crash, and what an election waits for.
func Replace(path string, data []byte) error {
	if err := os.WriteFile(draft(path), data, 0o600); err != nil {
		return err
	}
	return os.Rename(draft(path), path)
}

// Keep is Replace for a file that must outlast a loss of power.
func Keep(path string, data []byte) error {
	if err := os.WriteFile(draft(path), data, 0o600); err != nil {
		return err
	}
	if err := Flush(draft(path)); err != nil {
		return err
	}
	if err := os.Rename(draft(path), path); err != nil {
		return err
	}
	return Flush(filepath.Dir(path))
}

// draft is hidden, so that PostgreSQL never takes it for a configuration file.
func draft(path string) string { return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)) }

// Flush waits until a file, or the entries of a directory, are on disk.
func Flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	syncErr := file.Sync()
	closeErr := file.Close()
	return errors.Join(syncErr, closeErr)
}

// LinkTarget is empty for what is no link.
func LinkTarget(link string) string {
	target, err := os.Readlink(link)
	if err != nil {
		return ""
	}
	if !filepath.IsAbs(target) {
		return filepath.Join(filepath.Dir(link), target)
	}
	return filepath.Clean(target)
}

// Relink makes a symbolic link point to target, durably.
func Relink(link, target string) error {
	// A crash must not leave the link absent.
	draft := link + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.Symlink(target, draft); err != nil {
		return err
	}
	if err := os.Rename(draft, link); err != nil {
		return err
	}
	return Flush(filepath.Dir(link))
}

// TreeSize adds up the files below a directory, as far as they can be read.
func TreeSize(root string) (size int64) {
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
