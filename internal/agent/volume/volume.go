// Package volume keeps a member's identity and promises on its disk.
//
// Two files of a fixed size are overwritten in turn. A crash can spoil only the
// one being written, and a full disk cannot stop a member from voting. Each
// holds a line of JSON, its CRC-32 in hexadecimal, and padding.
package volume

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Format is the version of the files.
const Format = 1

const fileSize = 16 << 10

// Address says where a member listens, each as host:port.
type Address struct {
	API      string `json:"api"`
	Postgres string `json:"postgres"`
}

// State is what the files hold.
type State struct {
	Format int `json:"format"`
	// Serial rises with every save, and says which file is the newer.
	Serial uint64 `json:"serial"`
	// Name and Claim are the member and the Kubernetes claim that own the id.
	Name  string `json:"name"`
	Claim string `json:"claim,omitempty"`
	ha.Volume
	// Addresses let members find each other while the store is down.
	Addresses map[string]Address `json:"addresses,omitempty"`
	// Home and Address say where the member was when it saved the state.
	Home    desired.Home `json:"home,omitempty"`
	Address Address      `json:"address,omitzero"`
	// CopiedFrom is the id of the cluster of which this one is a copy.
	CopiedFrom string `json:"copiedFrom,omitempty"`
	// FullName is the namespace and name of the resource, and Renamed says that the volume was copied from another.
	FullName string `json:"fullName,omitempty"`
	Renamed  bool   `json:"renamed,omitempty"`
	// MadeUnder is the UID of the resource that the member had when its data was made.
	MadeUnder string `json:"madeUnder,omitempty"`
	// Copied is set by Open if the state was saved by another member, or in another claim.
	Copied bool `json:"-"`
}

// Store is the locked directory of one member.
type Store struct {
	mutex  sync.Mutex
	dir    *os.File
	serial uint64
}

// Open locks dir, creating it if need be, and reads its state. A volume that is
// new, or was copied from another member or claim, comes back without an id.
func Open(dir, name, claim string) (*Store, State, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, State{}, fmt.Errorf("make the state directory: %w", err)
	}
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, State{}, err
	}
	s := &Store{dir: lock}
	state, err := s.read()
	if err != nil {
		lock.Close()
		return nil, State{}, err
	}
	s.serial = state.Serial
	inOtherClaim := claim != "" && state.Claim != claim
	if state.Name != name || inOtherClaim {
		state.Copied = state.Name != ""
		state.ID = ""
		state.Name = name
		state.Claim = claim
	}
	return s, state, nil
}

func lockDirectory(dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("another agent is using %s: %w", dir, err)
	}
	return lock, nil
}

// Close gives up the lock.
func (s *Store) Close() error { return s.dir.Close() }

// Lost reports whether the file of the last save has been removed. The next save puts it back.
func (s *Store) Lost() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_, err := os.Stat(s.path(s.serial))
	return s.serial > 0 && errors.Is(err, os.ErrNotExist)
}

// keepDirectory makes the directory again if it has been removed. It leaves a volume that has gone alone.
func (s *Store) keepDirectory() error {
	path := s.dir.Name()
	if disk.IsAt(s.dir, path) {
		return nil
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := disk.Flush(filepath.Dir(path)); err != nil {
		return err
	}
	lock, err := lockDirectory(path)
	if err != nil {
		return err
	}
	s.dir.Close()
	s.dir = lock
	return nil
}

func (s *Store) path(serial uint64) string {
	return filepath.Join(s.dir.Name(), fmt.Sprintf("volume.%d", serial%2))
}

func (s *Store) read() (newest State, err error) {
	spoiled := 0
	for _, path := range []string{s.path(0), s.path(1)} {
		data, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err != nil {
			return State{}, err
		}
		line, _, _ := bytes.Cut(data, []byte("\n"))
		if !bytes.HasPrefix(data, withChecksum(line)) {
			spoiled++
			continue
		}
		// The file is whole, so the one before it must not stand in for it.
		var state State
		if json.Unmarshal(line, &state) != nil || state.Format != Format || state.Record.Format > ha.RecordFormat {
			return State{}, fmt.Errorf("%s was written by a newer release", path)
		}
		if state.Serial > newest.Serial {
			newest = state
		}
	}
	if spoiled == 2 {
		return State{}, fmt.Errorf("both volume files in %s are damaged; "+
			"remove them to rejoin as a new member with the same data", s.dir.Name())
	}
	return newest, nil
}

func withChecksum(line []byte) []byte {
	return fmt.Appendf(nil, "%s\n%08x\n", line, crc32.ChecksumIEEE(line))
}

// Save returns once the state is on disk.
func (s *Store) Save(state State) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.keepDirectory(); err != nil {
		return fmt.Errorf("put back the state directory: %w", err)
	}
	state.Format, state.Serial = Format, s.serial+1
	line, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("encode the volume's state: %w", err)
	}
	data := withChecksum(line)
	data = append(data, bytes.Repeat([]byte(" "), max(0, fileSize-len(data)))...)
	_, absent := os.Stat(s.path(state.Serial))
	file, err := os.OpenFile(s.path(state.Serial), os.O_WRONLY|os.O_CREATE|unix.O_DSYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	// The name of a new file must be on disk too.
	if err == nil && (state.Serial <= 2 || absent != nil) {
		err = s.dir.Sync()
	}
	if err != nil {
		return fmt.Errorf("save the volume's state: %w", err)
	}
	s.serial = state.Serial
	return nil
}
