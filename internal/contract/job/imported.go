package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// An import that may have missed some of its source's data leaves a file in the data
// directory. So every member that is cloned has it too, and no restart or failover loses it.
const (
	importFile   = "howdah_import.json"
	importFormat = 1
)

// importOutcome is the content of importFile.
type importOutcome struct {
	Format int          `json:"format"`
	Notice storedNotice `json:"notice"`
}

// storedNotice is apart from report.Notice, so that a change to reports cannot change what is stored.
type storedNotice struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Warning bool   `json:"warning,omitempty"`
}

// SaveImportNotice keeps what a person should know of the import that made the site's data.
func (s Site) SaveImportNotice(notice report.Notice) error {
	stored := storedNotice{Reason: string(notice.Reason), Message: notice.Message, Warning: notice.Warning}
	data, _ := json.Marshal(importOutcome{importFormat, stored}) // no field can fail
	return os.WriteFile(filepath.Join(s.DataDir, importFile), data, 0o600)
}

// ImportNotice gives what was saved, or nil.
func (s Site) ImportNotice() (*report.Notice, error) {
	data, err := os.ReadFile(filepath.Join(s.DataDir, importFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var outcome importOutcome
	if json.Unmarshal(data, &outcome) != nil || outcome.Format != importFormat {
		return nil, fmt.Errorf("%s is damaged, or from a later Howdah", importFile)
	}
	stored := outcome.Notice
	reason := report.NoticeReason(stored.Reason)
	return &report.Notice{Reason: reason, Message: stored.Message, Warning: stored.Warning}, nil
}

// DropImportNotice removes one that came with a copy of another cluster.
func (s Site) DropImportNotice() error { return os.RemoveAll(filepath.Join(s.DataDir, importFile)) }
