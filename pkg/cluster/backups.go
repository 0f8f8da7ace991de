package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// keptFailures is how many failed backups of the operator's own making stay to be read.
const keptFailures = 5

// listBackups gives a cluster's, oldest first.
func (r *reconciler) listBackups(ctx context.Context, cluster types.NamespacedName) ([]v1.PostgresqlBackup, error) {
	var list v1.PostgresqlBackupList
	err := r.client.List(ctx, &list, client.InNamespace(cluster.Namespace), client.MatchingFields{byCluster: cluster.Name})
	slices.SortFunc(list.Items, func(a, b v1.PostgresqlBackup) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return list.Items, err
}

func (r *reconciler) setBackupStatus(ctx context.Context, backup *v1.PostgresqlBackup, status v1.PostgresqlBackupStatus) error {
	if equality.Semantic.DeepEqual(backup.Status, status) {
		return nil
	}
	backup.Status = status
	return r.client.Status().Update(ctx, backup)
}

// holdBackups tells the unfinished backups of a cluster why nothing can be done.
func (r *reconciler) holdBackups(ctx context.Context, cluster types.NamespacedName, why string) error {
	backups, err := r.listBackups(ctx, cluster)
	for i := range backups {
		if err == nil && unfinished(backups[i].Status) {
			err = r.setBackupStatus(ctx, &backups[i], v1.PostgresqlBackupStatus{Phase: v1.WorkPending, Message: why})
		}
	}
	return err
}

// whyNotAgain says why a backup that has not begun must not run, if that is so. A request that
// is restored or applied again comes without its status. If many ran, retention would remove
// the backups from before the disaster that they came back from.
func whyNotAgain(p *v1.Postgresql, v *view, origin v1.OriginStatus, backup *v1.PostgresqlBackup) string {
	if phase := backup.Status.Phase; phase != "" && phase != v1.WorkPending {
		return ""
	}
	const advice = "; to take a backup now, use a new name or howdah backup"
	hasServed := origin.Accepted || v.leader() != nil
	switch {
	case madeByOperator(backup) && !metav1.IsControlledBy(backup, p):
		return "the operator made it for an earlier resource"
	case v.past.has(backupRequests, backup.Name):
		return "a request of this name has run before" + advice
	case !hasServed && hasEarlierData(p, v, origin):
		return "it came with a cluster that is being brought back, and may have run before" + advice
	}
	return ""
}

// hasEarlierData reports whether a resource begins with a source, or with volumes that were kept.
func hasEarlierData(p *v1.Postgresql, v *view, origin v1.OriginStatus) bool {
	hasOlderClaim := func(m *member) bool {
		return len(m.claims) > 0 && m.claims[0].CreationTimestamp.Before(&p.CreationTimestamp)
	}
	return p.Spec.Source != nil || origin.Source != "" || slices.ContainsFunc(v.all(), hasOlderClaim)
}

// tendBackups moves the backups on, makes those that are due, and gives their orders.
func (p *pass) tendBackups(ctx context.Context, now time.Time) (orders desired.Orders, err error) {
	backups, err := p.listBackups(ctx, client.ObjectKeyFromObject(p.Postgresql))
	if err != nil {
		return orders, err
	}
	for i := range backups {
		why := whyNotAgain(p.Postgresql, &p.view, p.findings.origin, &backups[i])
		if why == "" {
			continue
		}
		skipped := v1.PostgresqlBackupStatus{Phase: v1.WorkSkipped, Message: why}
		if err := p.setBackupStatus(ctx, &backups[i], skipped); err != nil {
			return orders, err
		}
		if !madeByOperator(&backups[i]) {
			p.announce(news{corev1.EventTypeNormal, health.ReasonBackupSkipped.Because(backups[i].Name + ": " + why)})
		}
	}
	statuses := backupStatuses(p.Postgresql, &p.view, backups, now)
	failures := 0
	for i, status := range slices.Backward(statuses) {
		backup, was := &backups[i], backups[i].Status.Phase
		if status.Phase == v1.WorkFailed {
			failures++
		}
		if metav1.IsControlledBy(backup, p.Postgresql) && (status.Phase == v1.WorkExpired || status.Phase == v1.WorkFailed && failures > keptFailures) {
			err = client.IgnoreNotFound(p.client.Delete(ctx, backup, client.Preconditions{UID: &backup.UID}))
		} else {
			err = p.setBackupStatus(ctx, backup, status)
		}
		switch {
		case err != nil:
			return orders, err
		case status.Phase == v1.WorkRunning:
			orders.Backup = desired.BackupOrder{ID: string(backup.UID), Member: status.Member, Storage: status.Storage}
		case status.Phase == v1.WorkFailed && was != v1.WorkFailed:
			p.announce(news{corev1.EventTypeWarning, health.ReasonBackupFailed.Because(backup.Name + ": " + status.Message)})
		case status.Phase == v1.WorkCompleted && orders.Finished == "":
			orders.Finished = string(backup.UID)
		}
	}
	p.findings.storages = describeStorages(p.Postgresql, &p.view)
	for i := range p.findings.storages {
		due, again := backupDue(p.Postgresql, &p.view, &p.findings.storages[i], backups, orders.Finished, now)
		p.comeBack(again)
		if due.IsZero() {
			continue
		}
		// The name makes a pass that is repeated ask for the same one.
		storage := p.findings.storages[i].Name
		backup := p.Backup(fmt.Sprintf("%s-%s-%s", p.Name, storage, due.UTC().Format("20060102-150405")), storage)
		if err := p.client.Create(ctx, backup); err != nil && !apierrors.IsAlreadyExists(err) && !p.refused(backup, err) {
			return orders, err
		}
	}
	return orders, nil
}
