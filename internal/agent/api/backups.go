package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/sys/period"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Backups is what does the operator's work on them, for a member that has none.
type Backups interface {
	Book() book.Book
	// Storages names those of the member's configuration.
	Storages() []string
	// Ask returns once a backup or a restore is in the book.
	Ask(ctx context.Context, o operation.Operation) error
	CancelRestore(ctx context.Context) error
}

// Backup is the body of POST /backup.
type Backup struct {
	Storage string `json:"storage,omitempty"`
	Type    string `json:"type,omitempty"`
}

// Restore is the body of POST /restore. It has exactly one of Time, LSN, RestorePoint and Latest.
type Restore struct {
	Storage      string `json:"storage,omitempty"`
	Archive      string `json:"archive,omitempty"`
	Time         string `json:"time,omitempty"`
	LSN          string `json:"lsn,omitempty"`
	RestorePoint string `json:"restore_point,omitempty"`
	Latest       bool   `json:"latest,omitempty"`
}

// Receipt is the answer to both. GET /backups then has an entry with that ID.
type Receipt struct {
	ID operation.ID `json:"id"`
}

var errOperated = refusal{http.StatusBadGateway, "this member's backups are the operator's work"}

func (s Server) needsBackups(next http.HandlerFunc) http.HandlerFunc {
	if s.Backups != nil {
		return next
	}
	return func(w http.ResponseWriter, _ *http.Request) { fail(w, errOperated) }
}

func (h *handlers) showBackups(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, h.Backups.Book())
}

// asking makes a handler of a function that reads an operation from a body.
func (h *handlers) asking(read func(b *body, storage string) operation.Parameters) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		storages := h.Backups.Storages()
		body, err := optionalBody(r)
		if len(storages) == 0 {
			err = Conflict("the configuration of this member has no storage for backups")
		}
		if err != nil {
			fail(w, err)
			return
		}
		storage := cmp.Or(body.text("storage"), storages[0])
		if !slices.Contains(storages, storage) {
			body.refuse("storage", "must be one of "+strings.Join(storages, ", "))
		}
		o := newOperation(read(body, storage))
		body.refuseUnread("this route has no such key")
		err = body.err()
		if err == nil {
			err = h.Backups.Ask(context.WithoutCancel(r.Context()), o)
		}
		if err != nil {
			fail(w, err)
			return
		}
		writeJSON(w, http.StatusAccepted, Receipt{o.ID})
	}
}

func readBackup(b *body, storage string) operation.Parameters {
	wish, known := operation.ParseBackupType(b.text("type"))
	if !known {
		b.refuse("type", "must be full or incremental")
	}
	return operation.Backup{Storage: storage, Type: wish}
}

func readRestore(b *body, storage string) operation.Parameters {
	target, faults := ReadTarget(b.text)
	for _, fault := range faults {
		b.refuse(fault.Key, fault.Why)
	}
	if isLatest := target == (operation.Target{Archive: target.Archive}); isLatest != b.boolean("latest") {
		b.refuse("latest", "must be true unless there is one of time, lsn and restore_point, and only then")
	}
	return operation.Restore{Storage: storage, Target: target}
}

// Fault is what is wrong with the value of a key.
type Fault struct{ Key, Why string }

// ReadTarget reads the keys that name a point to restore to, in a body or in a member's file.
func ReadTarget(text func(key string) string) (target operation.Target, faults []Fault) {
	at, lsn := text("time"), text("lsn")
	target = operation.Target{Archive: text("archive"), Time: period.ParseTime(at), Name: text("restore_point")}
	if at != "" && target.Time.IsZero() {
		why := fmt.Sprintf("%q is not a time with its zone, such as 2027-01-31T09:30:00Z", at)
		faults = append(faults, Fault{"time", why})
	}
	parsed, err := pgtext.ParseLSN(lsn)
	target.LSN = ha.LSN(parsed)
	if lsn != "" && (err != nil || parsed == 0) {
		faults = append(faults, Fault{"lsn", "must be an LSN above zero, such as 16/B374D848"})
	}
	if target.Archive != "" && !desired.ArchiveName.MatchString(target.Archive) {
		faults = append(faults, Fault{"archive", "must be a name as howdah backups lists it"})
	}
	isAbsent := func(key string) bool { return text(key) == "" }
	given := slices.DeleteFunc([]string{"time", "lsn", "restore_point"}, isAbsent)
	if len(given) > 1 {
		faults = append(faults, Fault{given[1], "does not go with " + given[0]})
	}
	return target, faults
}

func (h *handlers) cancelRestore(r *http.Request) (reply, error) {
	return done("the restore is withdrawn"), h.Backups.CancelRestore(context.WithoutCancel(r.Context()))
}
