package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Restore takes the cluster back to a point, in place. An empty one is the latest.
func Restore(ctx context.Context, target Target, t *Terminal, storage string, point v1.Target) error {
	if err := checkPoint(point); err != nil {
		return err
	}
	view, status, err := glance(ctx, target)
	if err != nil {
		return err
	}
	if view.Resource == nil {
		storage = storageOfAgents(status, storage)
	} else {
		storage, err = storageOf(view.Resource, storage)
	}
	if err != nil {
		return err
	}
	if err := t.confirm(ctx, restoreLoss(status, storage, point)); err != nil {
		return err
	}
	wish := v1.Restore{Storage: storage, Target: point}
	if newest := view.Newest(); newest != nil {
		wish.Sequence = int64(newest.Self.Restores)
	}
	var left string
	err = t.work(ctx, func(ctx context.Context) (err error) {
		if k, isOperated := target.(*Kubernetes); isOperated {
			left, err = k.restore(ctx, t, wish)
		} else {
			left, err = restoreByAgents(ctx, target, t, wish)
		}
		if err != nil {
			return err
		}
		return follow(ctx, target, t, func(_ *health.View, s *health.Status) (string, bool) {
			status = s
			return gravest(s), s.Leader != ""
		})
	})
	if err != nil {
		return err
	}
	outcome := fmt.Sprintf("%s is restored, and %s leads.", status.Name, status.Leader)
	if len(status.Members) > 1 {
		outcome += " The other members now copy it."
	}
	if left != "" {
		outcome += "\nTo undo this, restore again with --latest --archive " + left
	}
	return t.sayf("%s", outcome)
}

func checkPoint(point v1.Target) error {
	texts := map[string]string{
		"time": point.Time, "lsn": point.LSN, "restore_point": point.RestorePoint, "archive": point.Archive,
	}
	if _, faults := api.ReadTarget(func(key string) string { return texts[key] }); len(faults) > 0 {
		return fmt.Errorf("--%s: %s", faults[0].Key, faults[0].Why)
	}
	return nil
}

// CancelRestore withdraws a restore in place.
func CancelRestore(ctx context.Context, target Target, t *Terminal) error {
	_, err := target.observe(ctx)
	if err != nil {
		return err
	}
	if k, isOperated := target.(*Kubernetes); isOperated {
		err = t.work(ctx, k.withdrawRestore)
	} else {
		a := agentsOf(target)
		err = send(ctx, a, a.answering, http.MethodDelete, "/restore", struct{}{})
	}
	if err != nil {
		return err
	}
	return t.sayf("The restore is withdrawn. If it had begun to replace the data, it still ends; howdah status shows.")
}

func (k *Kubernetes) withdrawRestore(ctx context.Context) error {
	isRunning := func(p *v1.Postgresql) bool {
		return p.Status.Restore != nil && p.Status.Restore.Phase == v1.WorkRunning
	}
	_, err := k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		if !isRunning(p) {
			return edit{}, refuse("no restore is under way")
		}
		taken := func(p *v1.Postgresql) bool { return !isRunning(p) }
		return edit{apply: restorePatch(nil), undo: restorePatch(p.Spec.Restore), taken: taken}, nil
	})
	return err
}

func (k *Kubernetes) restore(ctx context.Context, t *Terminal, wish v1.Restore) (left string, err error) {
	sequence, err := k.askRestore(ctx, wish)
	if err != nil {
		return "", err
	}
	return k.awaitRestore(ctx, t, sequence)
}

func restoreLoss(s *health.Status, storage string, point v1.Target) string {
	when := cmp.Or(point.Time, point.LSN, "the last one in the storage")
	if point.RestorePoint != "" {
		when = fmt.Sprintf("the restore point %q", point.RestorePoint)
	}
	from := "the storage " + storage
	if storage == "" {
		from = "its first storage"
	}
	loss := fmt.Sprintf("This replaces the data of %s from %s. "+
		"Every commit after %s is taken away, and all sessions end.", s.Name, from, when)
	if point.Archive != "" {
		loss += fmt.Sprintf("\nThe data comes from the archive %s, so every commit that is not in that one goes too.",
			point.Archive)
	}
	loss += "\nA user that has been taken out of the spec since then can log in again."
	for _, held := range s.Backups {
		if held.Name == storage && !held.From.IsZero() {
			loss += fmt.Sprintf("\nThe present history is restorable from %s to %s.", stamp(held.From), stamp(held.To))
		}
	}
	return loss
}

// askRestore gives the sequence that it chose, which is above wish's and any in the resource.
func (k *Kubernetes) askRestore(ctx context.Context, wish v1.Restore) (int64, error) {
	taken := func(p *v1.Postgresql) bool {
		return p.Status.Restore != nil && p.Status.Restore.Sequence >= wish.Sequence
	}
	_, err := k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		last := cmp.Or(p.Status.Restore, &v1.RestoreStatus{})
		if last.Phase == v1.WorkRunning {
			return edit{}, refuse("%s is restoring already; to stop that, use howdah restore --cancel", last.Member)
		}
		old := p.Spec.Restore
		wish.Sequence = max(wish.Sequence, last.Sequence, cmp.Or(old, &v1.Restore{}).Sequence) + 1
		p.Spec.Restore = &wish
		if err := p.Validate().ToAggregate(); err != nil {
			return edit{}, refuse("%w", err)
		}
		return edit{apply: restorePatch(&wish), undo: restorePatch(old), taken: taken}, nil
	})
	return wish.Sequence, err
}

// awaitRestore gives the archive that the restore has left.
func (k *Kubernetes) awaitRestore(ctx context.Context, t *Terminal, sequence int64) (left string, err error) {
	watchdog := k.newWatchdog(func(m *report.Member) bool {
		hasFailed := m.Restore.Order == strconv.FormatInt(sequence, 10) && m.Restore.Failure != ""
		return m.Restores == uint64(sequence) || hasFailed
	})
	err = poll(ctx, func() (bool, error) {
		p, err := k.resource(ctx)
		if err != nil {
			t.progress(err.Error())
			return false, nil
		}
		switch s := p.Status.Restore; {
		case s == nil || s.Sequence != sequence:
			return false, errors.New("another restore has been asked for meanwhile")
		case s.Phase == v1.WorkRunning:
			t.progress(s.Member + ": " + cmp.Or(s.Message, "restoring"))
			return false, watchdog(ctx)
		case s.Phase != v1.WorkCompleted:
			return false, errors.New("nothing was restored: " + s.Message)
		}
		left = p.Status.Restore.PreviousArchive
		return true, nil
	})
	return left, err
}
