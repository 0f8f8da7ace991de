package backup

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// These keep a notice short, however much a storage holds.
const (
	namedArchives = 3
	namedBackups  = 3
)

// localPort is the part of a network error that differs with every attempt.
var localPort = regexp.MustCompile(`\S+:\d+->`)

// CheckUnused says why a new cluster that has no source must not start empty beside
// these storages. It gives nil if they are all seen to hold no backup under its name.
func CheckUnused(ctx context.Context, backup desired.Backup) *report.Notice {
	restoreKey, emptyKey := "spec.source.backup", "spec.source: {empty: true}"
	if backup.FromFile {
		restoreKey, emptyKey = "backup.source: {storage: NAME}", "backup.source: {empty: true}"
	}
	var holding, unreadable []string
	for _, config := range backup.Storages {
		found, err := findBackups(ctx, config)
		if err != nil {
			why := localPort.ReplaceAllString(err.Error(), "")
			unreadable = append(unreadable, fmt.Sprintf("storage %s cannot be read: %.400s", config.Name, why))
		} else if len(found) > 0 {
			holding = append(holding, fmt.Sprintf("storage %s has %s", config.Name, describeFound(found)))
		}
	}
	details := strings.Join(append(holding, unreadable...), "; ")
	switch {
	case len(holding) > 0:
		return &report.Notice{Reason: report.BackupsFound, Warning: true,
			Message: "the cluster has no data, and there are backups under its name; restore them with " +
				restoreKey + ", or ask for an empty cluster with " + emptyKey + ": " + details}
	case len(unreadable) > 0:
		return &report.Notice{Reason: report.StorageUnreadable, Warning: true,
			Message: "the cluster has no data, and there may be backups under its name; mend the storage, " +
				"or ask for an empty cluster with " + emptyKey + ": " + details}
	}
	return nil
}

func findBackups(ctx context.Context, config desired.Storage) ([]archive.Found, error) {
	storage, err := archive.Open(config)
	if err != nil {
		return nil, err
	}
	return storage.FindBackups(ctx, namedBackups)
}

func describeFound(all []archive.Found) string {
	var parts []string
	for _, found := range all[:min(len(all), namedArchives)] {
		ids := strings.Join(found.Backups, ", ")
		if found.More {
			ids += " and older ones"
		}
		parts = append(parts, fmt.Sprintf("archive %s (%s)", found.Archive, ids))
	}
	if len(all) > namedArchives {
		parts = append(parts, fmt.Sprintf("%d older archives", len(all)-namedArchives))
	}
	return strings.Join(parts, " and ")
}
