package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// mostDefaultWorkers keeps the memory under 256 MiB on a machine with many cores.
const mostDefaultWorkers = 6

// Storage holds the archives of one cluster's name.
type Storage struct {
	*client
	*packer
	root string
	// Workers is how many files are worked on at once, which bounds the memory.
	Workers int
}

// Open contacts no storage.
func Open(config desired.Storage) (*Storage, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	// Two for each core keep that busy while a file is on its way.
	workers := cmp.Or(config.Workers, min(2*runtime.GOMAXPROCS(0), mostDefaultWorkers))
	packer, err := newPacker(config.Keys, workers)
	if err != nil {
		return nil, err
	}
	return &Storage{client: client, packer: packer, root: config.Root, Workers: workers}, nil
}

// Archive gives one of the storage's archives, whether or not it exists.
func (s *Storage) Archive(id string) Archive { return Archive{s, id} }

// Archive is one line of history: backups, and the WAL that joins them.
type Archive struct {
	*Storage
	ID string
}

func (a Archive) path(name string) string { return path.Join(a.root, a.ID, name) }

// create stores a new packed file, and gives its stored size. It gives fs.ErrExist if there
// is one. Unless stillValid is nil, it is asked after data has been read.
func (a Archive) create(ctx context.Context, name string, data []byte, stillValid func() error) (int, error) {
	packed := a.borrow()
	defer a.giveBack(packed)
	if err := a.pack(packed, data); err != nil {
		return 0, err
	}
	if stillValid != nil {
		if err := stillValid(); err != nil {
			return 0, err
		}
	}
	return packed.Len(), a.put(ctx, a.path(name)+a.suffixes()[0], packed.Bytes())
}

// ErrDamaged is wrapped by the error about a file that cannot be unpacked.
var ErrDamaged = errors.New("is damaged, or has another key")

// Read gives a packed file's content, in the space of into.
func (a Archive) Read(ctx context.Context, name string, into []byte) ([]byte, error) {
	stored := a.borrow()
	defer a.giveBack(stored)
	for _, suffix := range a.suffixes() {
		full := a.path(name) + suffix
		err := a.get(ctx, full, stored)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if suffix == encryptedSuffix && len(a.identities) == 0 {
			return nil, fmt.Errorf("%s is encrypted, and no key has been given for this storage", full)
		}
		data, err := a.unpack(stored.Bytes(), suffix, into[:0])
		if err != nil {
			return nil, fmt.Errorf("%s %w: %w", full, ErrDamaged, err)
		}
		return data, nil
	}
	return nil, fmt.Errorf("%s%s is missing: %w", a.path(name), a.suffixes()[0], fs.ErrNotExist)
}

// Has reports whether a packed file is there, in the form that new files get.
func (a Archive) Has(ctx context.Context, name string) (bool, error) {
	return a.exists(ctx, a.path(name)+a.suffixes()[0])
}

// Write stores a file, unless it is there with the same content. It never replaces
// one. Unless stillValid is nil, it can veto data that changed while it was read.
func (a Archive) Write(ctx context.Context, name string, data []byte, stillValid func() error) error {
	// Some storages know no condition on a write, or pass over it.
	there, err := a.Has(ctx, name)
	if err == nil && !there {
		_, err = a.create(ctx, name, data, stillValid)
	}
	if !there && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return a.checkSame(ctx, name, data)
}

func (a Archive) checkSame(ctx context.Context, name string, data []byte) error {
	old := a.borrow()
	defer a.giveBack(old)
	old.Grow(len(data))
	stored, err := a.Read(ctx, name, old.AvailableBuffer())
	if err == nil && !bytes.Equal(stored, data) {
		return fmt.Errorf("%s is there with other content, and is left as it is", a.path(name))
	}
	return err
}

// writeJSON leaves a file that is there: each name stands for one content.
func (a Archive) writeJSON(ctx context.Context, name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("encode %s: %w", a.path(name), err)
	}
	err = a.put(ctx, a.path(name), append(data, '\n'))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// writeJSONOnce is for a name that may well be there, and a storage that knows no condition on a write.
func (a Archive) writeJSONOnce(ctx context.Context, name string, value any) error {
	there, err := a.exists(ctx, a.path(name))
	if err != nil || there {
		return err
	}
	return a.writeJSON(ctx, name, value)
}

var errUnreadable = errors.New("is damaged, or from a later Howdah")

// readJSON takes the formats from the first to the given one.
func (a Archive) readJSON(ctx context.Context, name string, newestFormat int, into any) error {
	var data bytes.Buffer
	if err := a.get(ctx, a.path(name), &data); err != nil {
		return err
	}
	var header struct{ Format int }
	knownFormat := json.Unmarshal(data.Bytes(), &header) == nil && header.Format >= 1 && header.Format <= newestFormat
	if !knownFormat || json.Unmarshal(data.Bytes(), into) != nil {
		return fmt.Errorf("%s %w", a.path(name), errUnreadable)
	}
	return nil
}

// list gives the names in one of the archive's small folders, in order.
func (a Archive) list(ctx context.Context, folder string) ([]string, error) {
	return a.names(ctx, a.path(folder))
}
