package operation

import (
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Backup takes one backup. It is bound to the operation's ID, which the member reports with the result.
type Backup struct {
	Storage string     `json:"storage"`
	Type    BackupType `json:"type,omitempty"`
}

// BackupType is what is asked for. With none, a backup is incremental unless its chain is long.
type BackupType string

// The types. An incremental backup that has nothing to build on is a full one.
const (
	FullBackup        BackupType = "Full"
	IncrementalBackup BackupType = "Incremental"
)

// ParseBackupType takes any case, and no text for no wish.
func ParseBackupType(text string) (BackupType, bool) {
	for _, known := range []BackupType{"", FullBackup, IncrementalBackup} {
		if strings.EqualFold(text, string(known)) {
			return known, true
		}
	}
	return "", false
}

// NoSuchStorage is why a backup fails whose storage is not declared.
const NoSuchStorage = "there is no such storage"

// Kind implements Parameters.
func (Backup) Kind() Kind { return KindBackup }

// Work gives what the operation's member has reported of it, which may be nothing.
func (Backup) Work(o Operation, facts Facts) report.Work {
	work := facts.Members[o.Member].Report.Backup
	if work.Order != string(o.ID) {
		return report.Work{}
	}
	return work
}

func (b Backup) achieved(o Operation, facts Facts) bool { return b.Work(o, facts).Backup != nil }

func (b Backup) proceed(o Operation, facts Facts, hasTurn bool) Progress {
	member := b.chooseMember(o, facts)
	switch failure := b.Work(o, facts).Failure; {
	case !slices.Contains(facts.Storages, b.Storage):
		return Progress{Phase: Failed, Message: NoSuchStorage}
	case failure != "":
		return o.end(Failed, failure)
	case !hasTurn:
		return wait("another backup is running")
	case member == "":
		return wait("the cluster has no leader")
	}
	return Progress{Phase: Running, Member: member}
}

// chooseMember leaves a backup with its member for as long as that can be expected to finish it.
func (b Backup) chooseMember(o Operation, facts Facts) string {
	member := facts.Members[o.Member]
	hasBegun := b.Work(o, facts).Order != ""
	canBegin := member.Healthy || o.Member == facts.Leader
	if member.Ready && (hasBegun || canBegin) {
		return o.Member
	}
	return facts.Worker
}
