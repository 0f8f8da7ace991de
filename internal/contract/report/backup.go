package report

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Archive is the leader's account of one storage.
type Archive struct {
	Storage string `json:"storage"`
	ID      string `json:"id,omitempty"`
	// Failure says why WAL is not being archived, and Untidy why retention is not applied.
	Failure string `json:"failure,omitempty"`
	Untidy  string `json:"untidy,omitempty"`
	// Filling is set once the WAL that is kept for it takes a tenth of the volume.
	// Pending is how much that is, rounded as a Replica's lag is, if there is trouble.
	Pending int64 `json:"pending,omitempty"`
	Filling bool  `json:"filling,omitempty"`

	// Survey is nil until the storage has been listed.
	Survey *Survey `json:"survey,omitempty"`
	// Changed is the time of the newest commit known to be archived, to the
	// minute. A member's metrics have Reached, which also moves while all is quiet.
	Changed time.Time `json:"changed,omitzero"`
	Reached time.Time `json:"reached,omitzero"`
	// Through is the end of the archived WAL. Only the archiver's own account has it.
	Through ha.LSN `json:"through,omitempty"`
}

// Survey is what a listing of a storage showed.
type Survey struct {
	// After is the desired state's Orders.Finished at the time.
	After string `json:"after,omitempty"`
	// From is the start of the range that reaches the present. It is zero if no
	// backup leads there.
	From time.Time `json:"from,omitzero"`
	// Oldest names the oldest backup, and Newest is when the newest ended.
	Oldest string    `json:"oldest,omitempty"`
	Newest time.Time `json:"newest,omitzero"`
}

// Work is how a backup or a restore is going.
type Work struct {
	// Order is a backup order's id, or a restore order's sequence.
	Order string `json:"order,omitempty"`
	// Step is a sentence, and Percent how far that has come.
	Step    string `json:"step,omitempty"`
	Percent int32  `json:"percent,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Backup is the one that was made, or restored.
	Backup *Backup `json:"backup,omitempty"`
}

// Ended reports whether this is the result of an order.
func (w Work) Ended(order string) bool {
	return w.Order == order && (w.Failure != "" || w.Backup != nil)
}

// Backup describes a whole backup. What the storage holds of it is an archive.Backup.
type Backup struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	Archive string `json:"archive"`
	// Order is the id of the order for which it was made.
	Order       string `json:"order,omitempty"`
	Version     int    `json:"version"`
	SystemID    string `json:"systemID"`
	SegmentSize ha.LSN `json:"segmentSize"`

	Began time.Time   `json:"began"`
	Ended time.Time   `json:"ended"`
	Start ha.Position `json:"start"`
	End   ha.Position `json:"end"`
	// Size is that of the data, and StoredSize what the backup has added to the storage.
	Size           int64 `json:"size"`
	StoredSize     int64 `json:"storedSize"`
	Pieces         int   `json:"pieces"`
	ManifestPieces int   `json:"manifestPieces"`
	// Parent is the backup that an incremental one builds on.
	Parent string `json:"parent,omitempty"`
	// WhyFull says why it is a full one, unless that was asked for.
	WhyFull string `json:"whyFull,omitempty"`
}

// The reasons of notices about a cluster's first data.
const (
	// BackupsFound and StorageUnreadable say why a cluster with no source does not run initdb.
	BackupsFound      NoticeReason = "BackupsFound"
	StorageUnreadable NoticeReason = "StorageUnreadable"
	// SourceChanged and SourceUnchecked say that an import may lack some of its source's data.
	SourceChanged   NoticeReason = "SourceChanged"
	SourceUnchecked NoticeReason = "SourceUnchecked"
)

// The reasons of notices about backups where there is no operator.
const (
	DrillFailed      NoticeReason = "DrillFailed"
	LastBackupFailed NoticeReason = "LastBackupFailed"
	StoragesDiffer   NoticeReason = "StoragesDiffer"
)
