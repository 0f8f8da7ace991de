package restore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// progress is the content of job.RestoreFile. All that it vouches for is on disk.
type progress struct {
	job.Restoring
	Archive string `json:"archive"`
	Backup  string `json:"backup"`
	// Failed frees the next attempt to choose another backup.
	Failed bool `json:"failed,omitempty"`

	// Layer is the first that has not been unpacked whole. After the last comes the replay.
	Layer int `json:"layer"`
	// Place is that of the next item in its tar, and Checked counts the items of its manifest before that.
	Place   archive.Place `json:"place"`
	Checked int64         `json:"checked"`
	// Done is how many bytes of all tars that makes.
	Done int64 `json:"done"`
}

func progressPath(site job.Site) string { return filepath.Join(site.DataDir, job.RestoreFile) }

// readProgress gives nil if no restore has begun.
func readProgress(site job.Site) (*progress, error) {
	data, err := os.ReadFile(progressPath(site))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var p progress
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", job.RestoreFile, err)
	}
	return &p, nil
}

func (p progress) save(site job.Site) error {
	data, _ := json.Marshal(p) // no field can fail
	return disk.Keep(progressPath(site), data)
}

func (p progress) isOf(backup archive.Backup) bool {
	return p.Archive == backup.Archive && p.Backup == backup.ID
}

// noteFailure leaves what the file vouches for as it is.
func noteFailure(site job.Site) error {
	p, err := readProgress(site)
	if p == nil {
		return err
	}
	p.Failed = true
	return p.save(site)
}
