package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// agentsOf gives those of a target that has no operator.
func agentsOf(target Target) *agents {
	if d, isLocal := target.(*directory); isLocal {
		return &d.agents
	}
	return target.(*agents)
}

// enter has the agents put a backup or a restore into their book, and gives the entry once it has ended.
func enter[Body any](ctx context.Context, target Target, t *Terminal, route string, body Body) (book.Entry, error) {
	a := agentsOf(target)
	answer, err := exchange(ctx, a, a.answering, http.MethodPost, route, body)
	if err != nil {
		return book.Entry{}, err
	}
	var receipt api.Receipt
	if err := json.Unmarshal(answer, &receipt); err != nil {
		return book.Entry{}, unfinished("read the answer of %s: %s", a.answering, err.Error())
	}
	var entry book.Entry
	err = poll(ctx, func() (bool, error) {
		var read book.Book
		data, err := a.get(ctx, a.answering, "/backups")
		if err == nil {
			err = json.Unmarshal(data, &read)
		}
		if err != nil {
			t.progress(a.answering + ": " + err.Error())
			_, _ = target.observe(ctx) // this finds another to ask, if there is one
			return false, nil
		}
		entry, _ = read.Get(receipt.ID)
		t.progress(stepOfEntry(entry))
		return entry.Operation.Ended(), nil
	})
	return entry, err
}

func stepOfEntry(e book.Entry) string {
	switch o := e.Operation; {
	case o.Ended():
		return ""
	case o.Phase != operation.Running:
		return o.Message
	case e.Reporter != o.Member || e.Work.Step == "":
		return "waiting for " + o.Member + " to begin"
	}
	return fmt.Sprintf("%s: %s (%d%%)", e.Reporter, e.Work.Step, e.Work.Percent)
}

func backupByAgents(ctx context.Context, target Target, t *Terminal, storage string, wish v1.BackupType) error {
	if _, err := target.observe(ctx); err != nil {
		return err
	}
	var entry book.Entry
	err := t.work(ctx, func(ctx context.Context) (err error) {
		entry, err = enter(ctx, target, t, "/backup", api.Backup{Storage: storage, Type: string(wish)})
		return err
	})
	o, backup := entry.Operation, entry.Work.Backup
	switch {
	case err != nil:
		return err
	case o.Phase == operation.Skipped:
		return refuse("the backup was not taken: %s", o.Message)
	case o.Phase != operation.Completed || backup == nil:
		return errors.New("the backup failed: " + o.Message)
	}
	asked, _ := o.Parameters.(operation.Backup)
	var whyFull string
	if backup.WhyFull != "" {
		whyFull = "it is a full backup, because " + backup.WhyFull
	}
	return emit(t, backup, func(w io.Writer) {
		describeBackup(w, backup.ID, v1.PostgresqlBackupStatus{
			Storage:     asked.Storage,
			SizeBytes:   backup.Size,
			StoredBytes: backup.StoredSize,
			Parent:      backup.Parent,
			Message:     whyFull,
		})
	})
}

// restoreByAgents gives the archive that the restore has left.
func restoreByAgents(ctx context.Context, target Target, t *Terminal, wish v1.Restore) (left string, err error) {
	point := wish.Target
	entry, err := enter(ctx, target, t, "/restore", api.Restore{
		Storage:      wish.Storage,
		Archive:      point.Archive,
		Time:         point.Time,
		LSN:          point.LSN,
		RestorePoint: point.RestorePoint,
		Latest:       point.Time+point.LSN+point.RestorePoint == "",
	})
	switch o := entry.Operation; {
	case err != nil:
		return "", err
	case o.Phase == operation.Skipped:
		return "", unfinished("the restore has been withdrawn; howdah status shows whether it had gone too far to stop")
	case o.Phase != operation.Completed:
		return "", errors.New("nothing was restored: " + o.Message)
	}
	return entry.Left, nil
}

// storageOfAgents gives the first that the leader reports on, unless one is given. The agents check that.
func storageOfAgents(s *health.Status, given string) string {
	if len(s.Backups) == 0 {
		return given
	}
	return cmp.Or(given, s.Backups[0].Name)
}
