package job

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

const (
	// RestoreFile is in a data directory that a restore from a storage has begun to fill.
	RestoreFile   = "howdah_restore.json"
	restoreFormat = 1
)

// Restoring is the part of that file which says what is being restored.
type Restoring struct {
	Format  int            `json:"format"`
	Order   string         `json:"order,omitempty"`
	Root    string         `json:"root"`
	Target  desired.Target `json:"target,omitzero"`
	Standby bool           `json:"standby,omitempty"`
}

// Restoring describes a Seed from a storage.
func (j Job) Restoring() Restoring {
	return Restoring{
		Format:  restoreFormat,
		Order:   j.Order,
		Root:    j.Source.Storage.Root,
		Target:  j.Source.Target,
		Standby: j.Source.Standby,
	}
}

// HasBegun reports whether the site holds what an earlier attempt at this Seed has done. If
// not, it must be emptied first.
func (j Job) HasBegun() bool {
	data, err := os.ReadFile(filepath.Join(j.Site.DataDir, RestoreFile))
	var begun Restoring
	if err != nil || j.Source.Storage == nil || json.Unmarshal(data, &begun) != nil {
		return false
	}
	// A storage whose Secret is missing for the moment says nothing of its place.
	if j.Source.Storage.Trouble != "" {
		begun.Root = j.Source.Storage.Root
	}
	return begun == j.Restoring()
}

// Tablespaces says where a restore puts them.
type Tablespaces struct {
	// ByOID comes before ByLocation. A tablespace that neither names goes where it was.
	ByOID, ByLocation map[string]string
	// Gathered puts those beside DataDir, which is the data directory once the restore has ended.
	Gathered bool
	DataDir  string
	// Within, unless it is empty, is a directory in each place, for as long as a server uses the place itself.
	Within string
}

// Place gives the directory for a tablespace.
func (t Tablespaces) Place(oid, location string) string {
	beside := filepath.Join(t.DataDir+".tablespaces", oid)
	fallback := location
	if t.Gathered {
		fallback = beside
	}
	place := cmp.Or(t.ByOID[oid], t.ByLocation[location], fallback)
	if t.DataDir != "" && strings.HasPrefix(place, t.DataDir+"/") {
		// It would move with the data directory.
		place = beside
	}
	return filepath.Join(place, t.Within)
}
