package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func storageOf(p *v1.Postgresql, given string) (string, error) {
	if p.Spec.Backup == nil || len(p.Spec.Backup.Storages) == 0 {
		return "", refuse("%s has no storage: give it spec.backup first", p.Name)
	}
	var names []string
	for _, storage := range p.Spec.Backup.Storages {
		names = append(names, storage.Name)
	}
	if given != "" && !slices.Contains(names, given) {
		return "", refuse("%s has no storage %q; it has: %s", p.Name, given, strings.Join(names, ", "))
	}
	return cmp.Or(given, names[0]), nil
}

// Backup takes a backup into a storage, by default the first.
func Backup(ctx context.Context, target Target, t *Terminal, storage string, wish v1.BackupType) error {
	k, isOperated := target.(*Kubernetes)
	if !isOperated {
		return backupByAgents(ctx, target, t, storage, wish)
	}
	p, err := k.resource(ctx)
	if err != nil {
		return err
	}
	storage, err = storageOf(p, storage)
	if err != nil {
		return err
	}
	backup, err := k.createBackup(ctx, v1.PostgresqlBackupSpec{Cluster: k.Name, Storage: storage, Type: wish})
	if err != nil {
		return unanswered(err)
	}
	if err := t.work(ctx, func(ctx context.Context) error { return k.awaitBackup(ctx, t, backup) }); err != nil {
		return err
	}
	s := backup.Status
	if s.Phase == v1.WorkFailed {
		return fmt.Errorf("the backup %s failed: %s", backup.Name, s.Message)
	}
	if s.Phase == v1.WorkSkipped {
		return refuse("the backup %s was not taken: %s", backup.Name, s.Message)
	}
	return emit(t, backup, func(w io.Writer) { describeBackup(w, backup.Name, s) })
}

func describeBackup(w io.Writer, name string, s v1.PostgresqlBackupStatus) {
	fmt.Fprintf(w, "The backup %s is in the storage %s: %s of data in %s.\n",
		name, s.Storage, health.Bytes(s.SizeBytes), health.Bytes(s.StoredBytes))
	switch {
	case s.Parent != "":
		fmt.Fprintf(w, "It is incremental, and builds on %s.\n", s.Parent)
	case s.Message != "":
		fmt.Fprintf(w, "Note: %s.\n", s.Message)
	}
}

func (k *Kubernetes) awaitBackup(ctx context.Context, t *Terminal, backup *v1.PostgresqlBackup) error {
	watchdog := k.newWatchdog(func(m *report.Member) bool { return m.Backup.Ended(string(backup.UID)) })
	t.progress("asked for the backup " + backup.Name)
	return poll(ctx, func() (bool, error) {
		now, err := k.getBackup(ctx, backup.Name)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return false, unfinished("cannot follow the backup: %s", err.Error())
		}
		if err != nil {
			t.progress(err.Error())
			return false, nil
		}
		*backup = *now
		switch s := backup.Status; s.Phase {
		case "":
			if time.Since(t.began) < k.Patience {
				return false, nil
			}
			return false, k.withdrawBackup(ctx, backup.Name)
		case v1.WorkPending:
			t.progress(s.Message)
			return false, nil
		case v1.WorkRunning:
			t.progress(fmt.Sprintf("%s: %s (%d%%)", s.Member, cmp.Or(s.Message, "backing up"), s.Percent))
			return false, watchdog(ctx)
		}
		return true, nil
	})
}

// withdrawBackup deletes a backup that the operator has not taken, and says what has become of it.
func (k *Kubernetes) withdrawBackup(ctx context.Context, name string) error {
	if err := k.deleteBackup(ctx, name); err != nil {
		return unfinished("%s; the backup %s is taken once it does", k.operatorAbsent(), name)
	}
	return refuse("%s, so the request has been withdrawn", k.operatorAbsent())
}

// newWatchdog gives a check that fails once an agent has long since ended some work,
// whose end the operator should have recorded.
func (k *Kubernetes) newWatchdog(ended func(*report.Member) bool) func(context.Context) error {
	next, seen := time.Now().Add(k.Patience), false
	return func(ctx context.Context) error {
		if time.Now().Before(next) {
			return nil
		}
		if seen {
			return unfinished("the work has ended, and its result is not known: %s", k.operatorAbsent())
		}
		next = time.Now().Add(k.Patience)
		if view, err := k.observe(ctx); err == nil {
			for _, agent := range view.Agents {
				seen = seen || ended(&agent.Self)
			}
		}
		return nil
	}
}
