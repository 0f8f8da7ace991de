// Package job runs the archiver, a child process that does the agent's heavy work.
// It reads one Job as JSON, writes an Event for each change, and exits when the
// job or its input ends.
package job

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Kind says what a job does.
type Kind string

// The kinds of job.
const (
	// Ship archives a running server's WAL until it is stopped.
	Ship Kind = "ship"
	// Flush archives the last WAL of a primary that has stopped cleanly.
	Flush Kind = "flush"
	// Backup takes one from a running server.
	Backup Kind = "backup"
	// Seed fills a data directory from a source. It leaves a stopped standby, or
	// after an import a stopped primary.
	Seed Kind = "seed"
	// Follow feeds a running standby from an archive, and tells of a Look every few seconds.
	Follow Kind = "follow"
	// LookAt tells of one Look at an archive, for a member that does not follow it now.
	LookAt Kind = "look-at"
	// CatchUp feeds a running standby from the cluster's own archive, from End on.
	CatchUp Kind = "catch-up"
	// Replay feeds a running standby, which is on a copy of its volume, with all that the archives of
	// Archive's cluster have beyond History.
	Replay Kind = "replay"
	// Replicate has the source's method restore a copy for a standby, and replays that up to Oldest.
	Replicate Kind = "replicate"
	// Finish ends the recovery of data that a person has restored. It leaves a stopped primary.
	Finish Kind = "finish"
	// Drill restores the latest point into a site of its own, and checks the result.
	Drill Kind = "drill"
	// Dump restores the source into a site of its own, and tells of an archive of pg_dump as Output.
	Dump Kind = "dump"
	// List tells of the Holdings of the source's storage, and Choose of the Choice that a restore would make.
	List   Kind = "list"
	Choose Kind = "choose"
	// CheckUnused tells of a Notice unless the storages are seen to hold no backup.
	CheckUnused Kind = "check-unused"
	// CheckUndo fails unless a restore in place could be undone, once it has been sealed.
	CheckUndo Kind = "check-undo"
	// Seal archives the last WAL of a member that has been fenced for a restore in place.
	Seal Kind = "seal"
)

// Job is one piece of work.
type Job struct {
	Kind Kind
	Site Site

	Backup desired.Backup
	// Archive is the one to write to, while the server is on Timeline.
	Archive  string
	Timeline ha.Timeline
	// Follows says that the server is in a standby cluster, whose timeline only the server knows.
	// Leads then has it archive as a primary would.
	Follows, Leads bool
	// Held is the WAL that a copy has.
	Held ha.History
	// Order is the backup's to take, or the last finished one.
	Order string
	// Verified is a backup that retention leaves.
	Verified string
	// Type is that of the backup to take. Unless one is asked for, the chain that a drill failed with ends.
	Type        operation.BackupType
	DrillFailed time.Time

	Source desired.Source
	// Tablespaces says where a Seed puts those of a backup.
	Tablespaces Tablespaces
	// Cluster, if not empty, limits a restore to the archives whose ids begin so.
	Cluster string
	// Asked is a time that the archive is to reach. A Ship that is begun anew sends
	// all WAL at once, a Seed waits a moment for that, and a Flush or a Seal vouches for it.
	Asked time.Time
	// Serving says that there is a primary, whose commits "the latest" must include.
	Serving bool
	// NeedsBackup has a CheckUndo wait for a backup that leads to the present.
	NeedsBackup bool
	// End is where the WAL of a Seal ends, as the member was fenced in Term.
	End  ha.Position
	Term ha.Term
	// Oldest is the place from which the leader, or for a Replicate the member's spool, has the WAL.
	Oldest ha.LSN
	// SystemID, History and Upstream are the leader's. The last is a connection string.
	SystemID string
	History  ha.History
	Upstream string
	Drill    desired.Drill
	Dump     DumpOrder

	// Renew gives one of the job's storages with its present credentials. In the archiver,
	// it asks the Renew that Run was given.
	Renew func(name string) desired.Storage `json:"-"`
}

// DumpOrder says what to dump. Tables are named as in SQL, and with none it is the whole database.
type DumpOrder struct {
	Database string
	Tables   []string
}

// Storage gives one of the job's storages as it was when the job was made.
func (j Job) Storage(name string) desired.Storage {
	for _, storage := range j.Backup.With(&j.Source) {
		if storage.Name == name {
			return storage
		}
	}
	return desired.Storage{}
}

// Continues reports whether a running job may stand for this one. Long work is not begun again
// for what it does not depend on, or for credentials, which it asks for when it needs them.
func (j Job) Continues(running Job) bool {
	if j.Kind != Backup && j.Kind != Seed {
		return reflect.DeepEqual(j, running)
	}
	// The Secret may be missing for a moment while it is replaced.
	stands := func(now, was desired.Storage) bool { return now.Trouble != "" || now.Renews(was) }
	sameStorages := slices.EqualFunc(j.Backup.With(&j.Source), running.Backup.With(&running.Source), stands)
	return j.Order == running.Order && j.Archive == running.Archive && sameStorages
}

// ArchiveOf names the archive of a record. A new epoch leaves the history of the
// old one, and so gets an archive of its own.
func ArchiveOf(record *ha.Record) string { return fmt.Sprintf("%s-%d", record.Cluster, record.Epoch) }

// EpochOf gives that of the record to which an archive belongs.
func EpochOf(archive string) uint64 {
	epoch, _ := strconv.ParseUint(strings.TrimPrefix(archive, SiblingsOf(archive)), 10, 64)
	return epoch
}

// SiblingsOf gives what the ids of all archives of the same record begin with.
func SiblingsOf(archive string) string { return archive[:strings.LastIndex(archive, "-")+1] }
