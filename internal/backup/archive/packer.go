package archive

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

const (
	plainSuffix     = ".zst"
	encryptedSuffix = ".zst.age"
	// frameSize is how much of an encrypted file goes into one zstd frame. That spares it a second buffer.
	frameSize = 1 << 20
)

// packer compresses and encrypts files.
type packer struct {
	encoder    *zstd.Encoder
	decoder    *zstd.Decoder
	identities []age.Identity
	recipient  age.Recipient
	// KeyID tells the key of new files from others. It is empty if they are not encrypted.
	KeyID string
	// spares and frames outlast a collection, as those of a sync.Pool would not.
	spares, frames chan *bytes.Buffer
}

func newPacker(keys string, workers int) (*packer, error) {
	// On pages and WAL, the next level is half as fast and no smaller. With the window
	// given before the level, the blocks keep their full size, which is faster too.
	encoder, encoderErr := zstd.NewWriter(nil,
		zstd.WithZeroFrames(true),
		zstd.WithWindowSize(frameSize),
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(workers))
	decoder, decoderErr := zstd.NewReader(nil, zstd.WithDecoderConcurrency(workers), zstd.WithDecoderMaxMemory(1<<30))
	if err := errors.Join(encoderErr, decoderErr); err != nil {
		return nil, err
	}
	p := &packer{
		encoder: encoder,
		decoder: decoder,
		spares:  make(chan *bytes.Buffer, workers+1),
		frames:  make(chan *bytes.Buffer, workers+1),
	}
	if keys == "" {
		return p, nil
	}
	// The library's errors may quote a key.
	p.identities, _ = age.ParseIdentities(strings.NewReader(keys))
	switch first := append(p.identities, nil)[0].(type) {
	case *age.X25519Identity:
		p.recipient = first.Recipient()
	case *age.HybridIdentity:
		p.recipient = first.Recipient()
	default:
		return nil, errors.New("the encryption key is not a list of identities as age-keygen writes them")
	}
	p.KeyID = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, p.recipient)))
	return p, nil
}

func take(spares chan *bytes.Buffer) *bytes.Buffer {
	select {
	case buffer := <-spares:
		return buffer
	default:
		return new(bytes.Buffer)
	}
}

func spare(spares chan *bytes.Buffer, buffer *bytes.Buffer) {
	buffer.Reset()
	select {
	case spares <- buffer:
	default:
	}
}

func (p *packer) borrow() *bytes.Buffer { return take(p.spares) }

func (p *packer) giveBack(buffer *bytes.Buffer) { spare(p.spares, buffer) }

// suffixes gives that of new files first. Encryption may have been turned on or off.
func (p *packer) suffixes() []string {
	if p.recipient != nil {
		return []string{encryptedSuffix, plainSuffix}
	}
	return []string{plainSuffix, encryptedSuffix}
}

// unpackedName gives a packed file's name without its suffix.
func unpackedName(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, encryptedSuffix), plainSuffix)
}

func (p *packer) pack(into *bytes.Buffer, data []byte) error {
	// Data that does not compress grows a little. Pages that stay unused cost nothing.
	into.Grow(len(data) + len(data)/256 + 4096)
	if p.recipient == nil {
		_, err := into.Write(p.encoder.EncodeAll(data, into.AvailableBuffer()))
		return err
	}
	encrypter, err := age.Encrypt(into, p.recipient)
	if err != nil {
		return err
	}
	if err := p.compress(encrypter, data); err != nil {
		return err
	}
	return encrypter.Close()
}

func (p *packer) compress(into io.Writer, data []byte) error {
	frame := take(p.frames)
	defer spare(p.frames, frame)
	frame.Grow(p.encoder.MaxEncodedSize(frameSize))
	for {
		size := min(len(data), frameSize)
		if _, err := into.Write(p.encoder.EncodeAll(data[:size], frame.AvailableBuffer())); err != nil {
			return err
		}
		data = data[size:]
		if len(data) == 0 {
			return nil
		}
	}
}

// unpack spoils stored.
func (p *packer) unpack(stored []byte, suffix string, into []byte) ([]byte, error) {
	if suffix == encryptedSuffix {
		opener, err := age.Decrypt(bytes.NewReader(stored), p.identities...)
		if err != nil {
			return nil, err
		}
		// The plain text is the shorter, so it never overtakes what has yet to be read.
		opened := bytes.NewBuffer(stored[:0])
		if _, err := opened.ReadFrom(opener); err != nil {
			return nil, err
		}
		stored = opened.Bytes()
	}
	if len(stored) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return p.decoder.DecodeAll(stored, into)
}
