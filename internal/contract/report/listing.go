package report

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Holding is what a storage has under the name of one cluster.
type Holding struct {
	// Storage is its name in the cluster's configuration, if it was found through that.
	Storage string `json:"storage,omitempty"`
	// Place is a URL or a path.
	Place string `json:"place"`
	// Archives are ordered by their newest backups.
	Archives []HeldArchive `json:"archives"`
}

// HeldArchive is one line of history.
type HeldArchive struct {
	ID string `json:"id"`
	// Sealed says that a restore in place has left it.
	Sealed bool `json:"sealed,omitempty"`
	// Ranges are oldest first. There are several if WAL is missing in between.
	Ranges  []Range      `json:"ranges"`
	Backups []HeldBackup `json:"backups"`
	Points  []Point      `json:"restorePoints,omitempty"`
	// WALBytes is the size of the WAL before it was compressed.
	WALBytes int64 `json:"walBytes"`
	// Unreadable names what had to be passed over.
	Unreadable string `json:"unreadable,omitempty"`
}

// Range is a stretch of history to any point of which a restore can go.
type Range struct {
	From time.Time `json:"from"`
	// To is zero where missing WAL ends the range, since only a replay shows the time of that.
	To      time.Time `json:"to,omitzero"`
	FromLSN ha.LSN    `json:"fromLSN"`
	ToLSN   ha.LSN    `json:"toLSN"`
}

// HeldBackup is one of an archive's.
type HeldBackup struct {
	Backup
	// Tablespaces gives, by OID, where each was on the member that took it.
	Tablespaces map[string]string `json:"tablespaces,omitempty"`
	// Unusable says why it cannot be restored, as far as the names of the files show.
	Unusable string `json:"unusable,omitempty"`
}

// Point is one that was made with pg_create_restore_point, and that a restore can reach.
type Point struct {
	Name string `json:"name"`
	LSN  ha.LSN `json:"lsn"`
}
