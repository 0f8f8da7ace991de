package archive

import (
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const backupFile = "backup.json"

// Backup is the content of backup.json, which is written last and makes a backup count.
// It is a stored format: fields are only ever added, and any other change needs a new Format.
type Backup struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	Archive string `json:"archive"`
	// Order is the id of the order for which it was made.
	Order string `json:"order,omitempty"`
	// Version is PostgreSQL's major version.
	Version     int    `json:"version"`
	SystemID    string `json:"systemID"`
	SegmentSize ha.LSN `json:"segmentSize"`

	Began time.Time   `json:"began"`
	Ended time.Time   `json:"ended"`
	Start ha.Position `json:"start"`
	End   ha.Position `json:"end"`
	// Size is that of the tar, and StoredSize that of all pieces.
	Size           int64 `json:"size"`
	StoredSize     int64 `json:"storedSize"`
	Pieces         int   `json:"pieces"`
	ManifestPieces int   `json:"manifestPieces"`
}

// Report gives what an agent tells the operator about the backup.
func (b Backup) Report() report.Backup {
	return report.Backup{
		Format:         b.Format,
		ID:             b.ID,
		Archive:        b.Archive,
		Order:          b.Order,
		Version:        b.Version,
		SystemID:       b.SystemID,
		SegmentSize:    b.SegmentSize,
		Began:          b.Began,
		Ended:          b.Ended,
		Start:          b.Start,
		End:            b.End,
		Size:           b.Size,
		StoredSize:     b.StoredSize,
		Pieces:         b.Pieces,
		ManifestPieces: b.ManifestPieces,
	}
}

// EndSegment gives the start of the segment in which the backup ends. A restore needs
// the archive's WAL from there on.
func (b Backup) EndSegment() ha.LSN { return b.End.LSN - b.End.LSN%b.SegmentSize }
