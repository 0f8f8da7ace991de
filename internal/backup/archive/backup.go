package archive

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// BackupFormat is the version of the backups that are written now.
	BackupFormat = 2

	backupsFolder  = "backups"
	backupFile     = "backup.json"
	progressPrefix = "progress."
)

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
	// Size is that of the data, and StoredSize what the backup has added to the storage.
	Size       int64 `json:"size"`
	StoredSize int64 `json:"storedSize"`

	// Only format 1 has these, in place of Layers.
	Pieces         int `json:"pieces,omitempty"`
	ManifestPieces int `json:"manifestPieces,omitempty"`

	// Layers give the data when each is laid over those before it. The last is the backup's own.
	Layers []Layer `json:"layers,omitempty"`
	// Parent is the backup whose layers come first. A full backup has none.
	Parent string `json:"parent,omitempty"`
	// OwnWAL is the first segment that is in the backup itself. The archive has those from Start to there.
	OwnWAL ha.LSN `json:"ownWAL,omitempty"`
	// Checksums says that the pages have them, and KeyID names the key with which all layers are encrypted.
	Checksums bool   `json:"checksums,omitempty"`
	KeyID     string `json:"keyID,omitempty"`
	// Superuser and Preload let a copy be opened with nothing but the storage at hand.
	Superuser string `json:"superuser,omitempty"`
	Preload   string `json:"preload,omitempty"`
	// Tablespaces gives the location of each, by OID.
	Tablespaces map[string]string `json:"tablespaces,omitempty"`
}

// BackupID names one that began at a time. IDs sort by that.
func BackupID(began time.Time) string { return began.UTC().Format("20060102T150405.000Z") }

// Layer is what one attempt at a backup has stored, in the folder of its ID.
type Layer struct {
	ID string `json:"id"`
	// Size is that of its tar, and WALSize that of the segments in there.
	Size    int64 `json:"size"`
	WALSize int64 `json:"walSize,omitempty"`
	// Pieces counts those of each stream. An unfinished layer's folder may have more, which do not count.
	Pieces map[Stream]int `json:"pieces"`
	// Unfinished says that the attempt was cut off, so that the streams end after some file.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Tar gives the stream that has the layer's data.
func (l Layer) Tar() Stream {
	if l.Pieces[Changes] > 0 {
		return Changes
	}
	return Base
}

// Report gives what an agent tells the operator about the backup.
func (b Backup) Report() report.Backup {
	r := report.Backup{
		Format:      b.Format,
		ID:          b.ID,
		Archive:     b.Archive,
		Order:       b.Order,
		Version:     b.Version,
		SystemID:    b.SystemID,
		SegmentSize: b.SegmentSize,
		Began:       b.Began,
		Ended:       b.Ended,
		Start:       b.Start,
		End:         b.End,
		Size:        b.Size,
		StoredSize:  b.StoredSize,
		Parent:      b.Parent,
	}
	for _, layer := range b.Layers {
		r.Pieces += layer.Pieces[layer.Tar()]
		r.ManifestPieces += layer.Pieces[Manifest]
	}
	return r
}

// StartSegment gives the start of the segment with which a restore's replay begins.
func (b Backup) StartSegment() ha.LSN { return b.Start.LSN - b.Start.LSN%b.SegmentSize }

// EndSegment gives the start of the segment in which the backup ends.
func (b Backup) EndSegment() ha.LSN { return b.End.LSN - b.End.LSN%b.SegmentSize }

// Brings reports whether a restore takes a segment from the backup, and not from the archive.
// The one in which the backup ends goes on in the archive, and so does not count.
func (b Backup) Brings(segment ha.LSN) bool { return b.OwnWAL <= segment && segment < b.EndSegment() }

// ErrIncomplete is wrapped by the error about a piece that a listing lacks.
var ErrIncomplete = errors.New("is missing")

func layerFolder(id string) string { return backupsFolder + "/" + id }

// readBackup gives one of format 1 as a single layer that has all its WAL.
func (a Archive) readBackup(ctx context.Context, name string) (b Backup, err error) {
	if err := a.readJSON(ctx, name, BackupFormat, &b); err != nil {
		return b, err
	}
	if b.Format == 1 {
		pieces := map[Stream]int{Base: b.Pieces, Manifest: b.ManifestPieces}
		b.Layers = []Layer{{ID: b.ID, Size: b.Size, Pieces: pieces}}
	}
	if len(b.Layers) == 0 || b.SegmentSize == 0 {
		return b, fmt.Errorf("%s %w", a.path(name), errUnreadable)
	}
	return b, nil
}

// Progress describes how far an unfinished backup has come, if it has said so. A later one can go on from there.
func (a Archive) Progress(ctx context.Context, id string) (progress Backup, found bool, err error) {
	var last string
	err = a.walk(ctx, a.path(layerFolder(id)), func(name string) bool {
		if strings.HasPrefix(name, progressPrefix) {
			last = max(last, name)
		}
		return true
	})
	if err != nil || last == "" {
		return progress, false, err
	}
	progress, err = a.readBackup(ctx, layerFolder(id)+"/"+last)
	return progress, err == nil, err
}

// CheckWhole names a piece that is missing, with an error that wraps ErrIncomplete.
func (a Archive) CheckWhole(ctx context.Context, layers []Layer) error {
	for _, layer := range layers {
		present := map[Stream]bitmap{}
		for stream := range layer.Pieces {
			present[stream] = bitmap{}
		}
		err := a.walk(ctx, a.path(layerFolder(layer.ID)), func(name string) bool {
			name = unpackedName(name)
			dot := strings.LastIndex(name, ".")
			number, err := strconv.ParseUint(name[dot+1:], 10, 32)
			if pieces := present[Stream(name[:max(dot, 0)])]; err == nil && pieces != nil {
				pieces.add(number)
			}
			return true
		})
		if err != nil {
			return err
		}
		for stream, count := range layer.Pieces {
			for number := range count {
				if !present[stream].has(uint64(number)) {
					return fmt.Errorf("%s %w", a.path(pieceName(layer.ID, stream, number)), ErrIncomplete)
				}
			}
		}
	}
	return nil
}
