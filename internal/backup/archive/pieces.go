package archive

import (
	"fmt"
)

// Stream is one of the parts of a layer. Each is stored in pieces, which are packed, sent and
// fetched side by side, so that a backup of any size needs the same memory.
type Stream string

// The streams. A layer has either Base or Changes, and one of format 1 has neither Files nor Blocks.
const (
	// Base is a tar of whole files, and Changes one of runs of blocks.
	Base    Stream = "base.tar"
	Changes Stream = "changes.tar"
	// Manifest has a checksum for each item of the tar.
	Manifest Stream = "backup_manifest"
	// Files lists all that the data directory held, and Blocks has a fingerprint for each block of that.
	Files  Stream = "files"
	Blocks Stream = "blocks"
)

func (s Stream) isTar() bool { return s == Base || s == Changes }

func (s Stream) pieceSize() int {
	if s.isTar() {
		return 8 << 20
	}
	return 1 << 20
}

func pieceName(layer string, stream Stream, number int) string {
	return fmt.Sprintf("%s/%s.%08d", layerFolder(layer), stream, number)
}
