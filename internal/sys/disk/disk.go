// Package disk writes private files in one step, and flushes.
package disk

import (
	"errors"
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
