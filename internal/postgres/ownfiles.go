package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// PostgreSQL's own place for a host's settings, certificate and key is the data directory, which a rewind
// and a clone make the same as the leader's. So those files are kept in the state directory
// meanwhile, where a crash leaves them for the next attempt.

// fileSettings are those whose value is a file or a directory that belongs to the host.
var fileSettings = []string{
	"ssl_cert_file", "ssl_key_file", "ssl_ca_file", "ssl_crl_file", "ssl_crl_dir", "ssl_dh_params_file",
	"krb_server_keyfile", "include", "include_if_exists", "include_dir",
}

// smallFile is above the size of any certificate, key or configuration file.
const smallFile = 1 << 20

// hostFiles are names within a data directory.
type hostFiles struct {
	// named are those that a setting names, with the configuration files that do so.
	named []string
	// certificates and keys are the PEM files at the top.
	certificates, keys []string
}

func (h hostFiles) all() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.named, h.certificates, h.keys))))
}

// settingPath gives the file that a setting names.
func settingPath(dataDir, value string) string {
	if filepath.IsAbs(value) {
		return value
	}
	return filepath.Join(dataDir, value)
}

func findHostFiles(dataDir string, state desired.State) (found hostFiles) {
	name := func(path string) {
		if inside, isInside := within(dataDir, settingPath(dataDir, path)); isInside {
			found.named = append(found.named, inside)
		}
	}
	name(configFile)
	name(autoConfFile)
	name("server.crt")
	name("server.key")
	for setting, value := range state.Parameters {
		if slices.Contains(fileSettings, strings.ToLower(setting)) {
			name(value)
		}
	}
	for path := range maps.Values(state.ReplicationTLS) {
		if filepath.IsAbs(path) {
			name(path)
		}
	}
	entries, _ := os.ReadDir(dataDir)
	for _, entry := range entries {
		content := readSmall(filepath.Join(dataDir, entry.Name()))
		switch {
		case strings.HasSuffix(entry.Name(), ".conf"):
			for _, line := range parseOverrides(content) {
				if slices.Contains(fileSettings, line.name) {
					name(entry.Name())
					name(line.value)
				}
			}
		case bytes.Contains(content, []byte("PRIVATE KEY-----")):
			found.keys = append(found.keys, entry.Name())
		case bytes.Contains(content, []byte("-----BEGIN ")):
			found.certificates = append(found.certificates, entry.Name())
		}
	}
	return found
}

// readSmall gives nothing for what is large, or no plain file.
func readSmall(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > smallFile {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

func (c Config) ownFilesDir() string { return filepath.Join(c.StateDir, "own") }

// setOwnFilesAside copies them, unless an earlier attempt has. The data directory may hold the leader's by now.
func (s *Server) setOwnFilesAside() error {
	kept := s.ownFilesDir()
	if _, err := os.Stat(kept); err == nil || s.InPod {
		return nil
	}
	names := slices.DeleteFunc(findHostFiles(s.DataDir, s.desired()).all(), func(name string) bool {
		_, err := os.Lstat(s.dataFile(name))
		return errors.Is(err, fs.ErrNotExist)
	})
	if len(names) == 0 {
		return nil
	}
	draft := kept + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	for _, name := range names {
		if err := copyEntry(s.dataFile(name), filepath.Join(draft, name)); err != nil {
			return fmt.Errorf("keep this host's %s: %w", name, err)
		}
	}
	if err := disk.Flush(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, kept); err != nil {
		return err
	}
	return disk.Flush(s.StateDir)
}

// eachOwnFile gives the name, within the data directory, of each that has been set aside.
func (s *Server) eachOwnFile(do func(name string) error) error {
	kept := s.ownFilesDir()
	return filepath.WalkDir(kept, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return ignoreAbsent(err)
		}
		name, _ := within(kept, path)
		return do(name)
	})
}

// removeOwnFiles comes before pg_rewind, which fails at a link, and at a file that it may not write.
func (s *Server) removeOwnFiles() error {
	return s.eachOwnFile(func(name string) error { return ignoreAbsent(os.Remove(s.dataFile(name))) })
}

// putBackOwnFiles also removes the leader's keys, unless this member has none or its settings name them.
func (s *Server) putBackOwnFiles() error {
	var own []string
	err := s.eachOwnFile(func(name string) error {
		own = append(own, name)
		return copyEntry(filepath.Join(s.ownFilesDir(), name), s.dataFile(name))
	})
	if err != nil {
		return fmt.Errorf("put back this host's settings and certificates: %w", err)
	}
	present := findHostFiles(s.DataDir, s.desired())
	hasOwnKey := slices.ContainsFunc(present.keys, func(key string) bool { return slices.Contains(own, key) })
	for _, key := range present.keys {
		switch {
		case slices.Contains(own, key):
		case hasOwnKey && !slices.Contains(present.named, key):
			if err := os.Remove(s.dataFile(key)); err != nil {
				return err
			}
		default:
			s.Log.WithField("file", key).Warn("This member had no such key of its own, and now has the leader's")
		}
	}
	return nil
}

// keptPath gives where a file of the data directory can be read during a repair.
func (s *Server) keptPath(path string) string {
	name, isInside := within(s.DataDir, path)
	kept := filepath.Join(s.ownFilesDir(), name)
	if _, err := os.Stat(kept); isInside && err == nil {
		return kept
	}
	return path
}

// copyEntry replaces what is there with a private copy. A link stays a link.
func copyEntry(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return eachName(from, func(name string) error {
			return copyEntry(filepath.Join(from, name), filepath.Join(to, name))
		})
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if target, err := os.Readlink(from); err == nil {
		return disk.Relink(to, target)
	}
	if err := ignoreAbsent(os.Remove(to)); err != nil {
		return err
	}
	if err := copyFile(from, to); err != nil {
		return err
	}
	return disk.Flush(filepath.Dir(to))
}
