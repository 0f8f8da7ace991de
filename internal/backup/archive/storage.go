package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// Format is the version of the layout and of its JSON files.
const Format = 1

const (
	plainSuffix     = ".zst"
	encryptedSuffix = ".zst.age"
)

// Storage holds the archives of one cluster's name.
type Storage struct {
	bucket     bucket
	root       string
	identities []age.Identity
	recipient  age.Recipient
}

// Open contacts nobody.
func Open(config desired.Storage) (s *Storage, err error) {
	if config.Trouble != "" {
		return nil, errors.New(config.Trouble)
	}
	s = &Storage{bucket: volumeBucket(config.Dir), root: config.Root}
	if config.S3 != nil {
		s.bucket, err = openS3(config.S3)
		if err != nil {
			return nil, err
		}
	}
	if config.Keys == "" {
		return s, nil
	}
	// The library's errors may quote a key.
	s.identities, _ = age.ParseIdentities(strings.NewReader(config.Keys))
	switch first := append(s.identities, nil)[0].(type) {
	case *age.X25519Identity:
		s.recipient = first.Recipient()
	case *age.HybridIdentity:
		s.recipient = first.Recipient()
	default:
		return nil, errors.New("the encryption key is not a list of identities as age-keygen writes them")
	}
	return s, nil
}

// Archive gives one of the storage's archives, whether or not it exists.
func (s *Storage) Archive(id string) Archive { return Archive{s, id} }

// Archive is one line of history: backups, and the WAL that joins them.
type Archive struct {
	*Storage
	ID string
}

func (a Archive) path(name string) string { return path.Join(a.root, a.ID, name) }

var (
	// On pages and WAL, the next level is half as fast and no smaller.
	encoder, _ = zstd.NewWriter(nil,
		zstd.WithZeroFrames(true),
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(1<<20),
		zstd.WithEncoderConcurrency(Workers))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(Workers), zstd.WithDecoderMaxMemory(1<<30))
	// spares outlast a collection, as those of a sync.Pool would not.
	spares = make(chan *bytes.Buffer, 2*Workers)
)

// Workers is how many files a process works on at once, which bounds its memory.
const Workers = 3

func borrow() *bytes.Buffer {
	select {
	case buffer := <-spares:
		return buffer
	default:
		return new(bytes.Buffer)
	}
}

func giveBack(buffer *bytes.Buffer) {
	buffer.Reset()
	select {
	case spares <- buffer:
	default:
	}
}

// suffixes gives that of new files first. Encryption may have been turned on or off.
func (s *Storage) suffixes() []string {
	if s.recipient != nil {
		return []string{encryptedSuffix, plainSuffix}
	}
	return []string{plainSuffix, encryptedSuffix}
}

// pack stores a new file, and gives its stored size. It gives fs.ErrExist if there
// is one. Unless stillValid is nil, it is asked after data has been read.
func (a Archive) pack(ctx context.Context, name string, data []byte, stillValid func() error) (int, error) {
	packed := borrow()
	defer giveBack(packed)
	packed.Grow(encoder.MaxEncodedSize(max(len(data), PieceSize)) + PieceSize/256)
	stored := encoder.EncodeAll(data, packed.AvailableBuffer())
	if stillValid != nil {
		if err := stillValid(); err != nil {
			return 0, err
		}
	}
	if a.recipient != nil {
		encrypted := borrow()
		defer giveBack(encrypted)
		if err := a.encrypt(encrypted, stored); err != nil {
			return 0, err
		}
		stored = encrypted.Bytes()
	}
	full := a.path(name) + a.suffixes()[0]
	if err := a.bucket.put(ctx, full, stored, false); err != nil {
		return 0, fmt.Errorf("write %s: %w", full, err)
	}
	return len(stored), nil
}

func (s *Storage) encrypt(into *bytes.Buffer, data []byte) error {
	into.Grow(len(data) + len(data)/1024 + 4096)
	writer, err := age.Encrypt(into, s.recipient)
	if err != nil {
		return err
	}
	if _, err := writer.Write(data); err != nil {
		return err
	}
	return writer.Close()
}

// Read gives a packed file's content, in the space of into.
func (a Archive) Read(ctx context.Context, name string, into []byte) (data []byte, err error) {
	stored := borrow()
	defer giveBack(stored)
	for _, suffix := range a.suffixes() {
		full := a.path(name) + suffix
		// The client tries a request again, but not a reply that breaks off.
		for range attempts {
			stored.Reset()
			err = a.bucket.get(ctx, full, stored)
			brokeOff := err != nil && stored.Len() > 0
			if !brokeOff {
				break
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", full, err)
		}
		data, err = a.unpack(stored, suffix, into[:0])
		if err != nil {
			return nil, fmt.Errorf("%s is damaged, or has another key: %w", full, err)
		}
		return data, nil
	}
	return nil, fmt.Errorf("%s%s is missing: %w", a.path(name), a.suffixes()[0], fs.ErrNotExist)
}

func (s *Storage) unpack(stored *bytes.Buffer, suffix string, into []byte) ([]byte, error) {
	if suffix == encryptedSuffix {
		opener, err := age.Decrypt(stored, s.identities...)
		if err != nil {
			return nil, err
		}
		opened := borrow()
		defer giveBack(opened)
		opened.Grow(stored.Len() + bytes.MinRead)
		if _, err := opened.ReadFrom(opener); err != nil {
			return nil, err
		}
		stored = opened
	}
	if stored.Len() == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return decoder.DecodeAll(stored.Bytes(), into)
}

// Has reports whether a packed file is there, in the form that new files get.
func (a Archive) Has(ctx context.Context, name string) (bool, error) {
	full := a.path(name) + a.suffixes()[0]
	switch err := a.bucket.stat(ctx, full); {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("look for %s: %w", full, err)
	}
	return true, nil
}

// Write stores a file, unless it is there with the same content. It never replaces
// one. Unless stillValid is nil, it can veto data that changed while it was read.
func (a Archive) Write(ctx context.Context, name string, data []byte, stillValid func() error) error {
	// Some storages know no condition on a write, or pass over it.
	there, err := a.Has(ctx, name)
	if err == nil && !there {
		_, err = a.pack(ctx, name, data, stillValid)
	}
	if !there && !errors.Is(err, fs.ErrExist) {
		return err
	}
	old := borrow()
	defer giveBack(old)
	old.Grow(len(data))
	stored, err := a.Read(ctx, name, old.AvailableBuffer())
	if err == nil && !bytes.Equal(stored, data) {
		return fmt.Errorf("%s is there with other content, and is left as it is", a.path(name))
	}
	return err
}

func (a Archive) writeJSON(ctx context.Context, name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		err = a.bucket.put(ctx, a.path(name), append(data, '\n'), true)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", a.path(name), err)
	}
	return nil
}

var errUnreadable = errors.New("is damaged, or from a later Howdah")

func (a Archive) readJSON(ctx context.Context, name string, into any) error {
	var data bytes.Buffer
	if err := a.bucket.get(ctx, a.path(name), &data); err != nil {
		return fmt.Errorf("read %s: %w", a.path(name), err)
	}
	var header struct{ Format int }
	knownFormat := json.Unmarshal(data.Bytes(), &header) == nil && header.Format == Format
	if !knownFormat || json.Unmarshal(data.Bytes(), into) != nil {
		return fmt.Errorf("%s %w", a.path(name), errUnreadable)
	}
	return nil
}

func (a Archive) list(ctx context.Context, folder string) ([]string, error) {
	names, err := a.bucket.list(ctx, a.path(folder))
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", a.path(folder), err)
	}
	return names, nil
}
