package layer

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"unicode/utf8"

	"github.com/howdah-pg/howdah/pkg/ha"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Digest is the size and the CRC-32C of what has been written to it.
type Digest struct {
	Size int64
	sum  uint32
}

func (d *Digest) Write(data []byte) (int, error) {
	d.Size += int64(len(data))
	d.sum = crc32.Update(d.sum, castagnoli, data)
	return len(data), nil
}

func (d Digest) checksum() string {
	return hex.EncodeToString(binary.NativeEndian.AppendUint32(nil, d.sum))
}

// item is an entry of PostgreSQL's manifest. A name that is not UTF-8 is given in hexadecimal.
type item struct {
	Path      string `json:"Path,omitempty"`
	Encoded   string `json:"Encoded-Path,omitempty"`
	Size      int64  `json:"Size"`
	Algorithm string `json:"Checksum-Algorithm"`
	Checksum  string `json:"Checksum"`
}

func (i item) name() string {
	decoded, _ := hex.DecodeString(i.Encoded) // what is wrong then matches no name
	return i.Path + string(decoded)
}

// ManifestWriter writes a manifest that pg_verifybackup can read.
type ManifestWriter struct {
	stream io.Writer
	sum    hash.Hash
	// lead comes before the next item.
	lead string
}

// NewManifestWriter writes nothing yet.
func NewManifestWriter(stream io.Writer) *ManifestWriter {
	sum := sha256.New()
	const head = `{ "PostgreSQL-Backup-Manifest-Version": 1,` + "\n" + `"Files": [` + "\n"
	return &ManifestWriter{stream: io.MultiWriter(stream, sum), sum: sum, lead: head}
}

// Add is called for each file in the tar, in the tar's order.
func (w *ManifestWriter) Add(name string, digest Digest) error {
	entry := item{Path: name, Size: digest.Size, Algorithm: "CRC32C", Checksum: digest.checksum()}
	if !utf8.ValidString(name) {
		entry.Path, entry.Encoded = "", hex.EncodeToString([]byte(name))
	}
	encoded, _ := json.Marshal(entry) // no field can fail
	_, err := io.WriteString(w.stream, w.lead+string(encoded))
	w.lead = ",\n"
	return err
}

// Close names the WAL that the backup needs: that of a history, from start on.
func (w *ManifestWriter) Close(start ha.LSN, history ha.History) error {
	type walRange struct {
		Timeline ha.Timeline `json:"Timeline"`
		Start    string      `json:"Start-LSN"`
		End      string      `json:"End-LSN"`
	}
	var ranges []walRange
	for _, end := range append(history.Forks[:len(history.Forks):len(history.Forks)], history.End) {
		if end.LSN > start {
			ranges = append(ranges, walRange{end.Timeline, start.String(), end.LSN.String()})
			start = end.LSN
		}
	}
	encoded, _ := json.Marshal(ranges) // no field can fail
	if _, err := fmt.Fprintf(w.stream, "\n],\n\"WAL-Ranges\": %s,\n", encoded); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w.stream, "\"Manifest-Checksum\": \"%x\"}\n", w.sum.Sum(nil))
	return err
}

// ManifestReader checks a tar's files as they come.
type ManifestReader struct {
	decoder *json.Decoder
	// unfinished allows the manifest to end after any item.
	unfinished bool
	// next is nil after the last item.
	next *item
	// Checked counts the items that have been passed.
	Checked int64
}

// NewManifestReader passes over the items that an earlier reader has checked.
func NewManifestReader(stream io.Reader, unfinished bool, checked int64) (*ManifestReader, error) {
	r := &ManifestReader{decoder: json.NewDecoder(stream), unfinished: unfinished, Checked: checked}
	for {
		token, err := r.decoder.Token()
		if err != nil {
			return nil, fmt.Errorf("the manifest: %w", err)
		}
		if token == json.Delim('[') {
			break
		}
	}
	for range checked + 1 {
		if err := r.advance(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *ManifestReader) advance() (err error) {
	r.next = nil
	if r.decoder.More() {
		r.next = new(item)
		err = r.decoder.Decode(r.next)
	} else {
		_, err = r.decoder.Token()
	}
	cutOff := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if cutOff && r.unfinished {
		r.next = nil
		return nil
	}
	if err != nil {
		return fmt.Errorf("the manifest: %w", err)
	}
	return nil
}

// Check passes over a file that is not the next item, as PostgreSQL lists no WAL segments.
func (r *ManifestReader) Check(name string, digest Digest) error {
	if r.next == nil || r.next.name() != name {
		return nil
	}
	if r.next.Size != digest.Size || r.next.Checksum != digest.checksum() {
		return fmt.Errorf("%s is not as its manifest says", name)
	}
	r.Checked++
	return r.advance()
}

// Close fails if the tar lacked one of the items.
func (r *ManifestReader) Close() error {
	if r.next != nil {
		return fmt.Errorf("%s is missing, though its manifest has it", r.next.name())
	}
	return nil
}
