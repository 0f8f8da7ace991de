package cluster

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	// keptFailures is how many failed backups of the operator's own making stay to be read.
	keptFailures = 5
	// admittedBackups is how many waiting backups the ledger holds. They can pile up while a
	// cluster hibernates, and the ledger shares a Secret of limited size with the keys.
	admittedBackups = 100
	// backupRequests is the source under which the ledger remembers the names of backups.
	backupRequests = "PostgresqlBackup"
)

// listBackups gives a cluster's, oldest first.
func (r *reconciler) listBackups(ctx context.Context, cluster types.NamespacedName) ([]v1.PostgresqlBackup, error) {
	var list v1.PostgresqlBackupList
	ofCluster := client.MatchingFields{byCluster: cluster.Name}
	err := r.client.List(ctx, &list, client.InNamespace(cluster.Namespace), ofCluster)
	slices.SortFunc(list.Items, func(a, b v1.PostgresqlBackup) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return list.Items, err
}

func (r *reconciler) setBackupStatus(
	ctx context.Context, backup *v1.PostgresqlBackup, status v1.PostgresqlBackupStatus,
) error {
	if equality.Semantic.DeepEqual(backup.Status, status) {
		return nil
	}
	backup.Status = status
	return r.client.Status().Update(ctx, backup)
}

// holdBackups tells the unfinished backups of a cluster why nothing can be done.
func (r *reconciler) holdBackups(ctx context.Context, cluster types.NamespacedName, why string) error {
	backups, err := r.listBackups(ctx, cluster)
	if err != nil {
		return err
	}
	held := v1.PostgresqlBackupStatus{Phase: v1.WorkPending, Message: why}
	for i := range backups {
		if !unfinished(backups[i].Status) {
			continue
		}
		if err := r.setBackupStatus(ctx, &backups[i], held); err != nil {
			return err
		}
	}
	return nil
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
	case v.operations.ledger.Remembers(backupRequests, backup.Name):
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

func madeByOperator(backup *v1.PostgresqlBackup) bool {
	return backup.Labels[v1.LabelManagedBy] == v1.ManagedBy
}

// takeBackups skips the backups that must not run, and admits the others that have not ended.
// A backup's receipt is its own status. It gives all of the cluster's backups, oldest first.
func (p *pass) takeBackups(ctx context.Context) ([]v1.PostgresqlBackup, error) {
	backups, err := p.listBackups(ctx, p.key())
	if err != nil {
		return nil, err
	}
	p.rememberEnded(backups)
	admitted := 0
	for i := range backups {
		backup := &backups[i]
		if err := p.skipIfRunBefore(ctx, backup); err != nil {
			return nil, err
		}
		hasRoom := admitted < admittedBackups || backup.Status.Phase == v1.WorkRunning
		if unfinished(backup.Status) && hasRoom {
			p.view.operations.admit(p.backupOperation(backup))
			admitted++
		}
	}
	return backups, nil
}

func (p *pass) rememberEnded(backups []v1.PostgresqlBackup) {
	var names []string
	for i := range backups {
		if backup := &backups[i]; !unfinished(backup.Status) && !madeByOperator(backup) {
			names = append(names, backup.Name)
		}
	}
	p.view.operations.ledger.Remember(backupRequests, names...)
}

func (p *pass) skipIfRunBefore(ctx context.Context, backup *v1.PostgresqlBackup) error {
	why := whyNotAgain(p.Postgresql, &p.view, p.findings.origin, backup)
	if why == "" {
		return nil
	}
	skipped := v1.PostgresqlBackupStatus{Phase: v1.WorkSkipped, Message: why}
	if err := p.setBackupStatus(ctx, backup, skipped); err != nil {
		return err
	}
	if !madeByOperator(backup) {
		p.announce(news{corev1.EventTypeNormal, health.ReasonBackupSkipped.Because(backup.Name + ": " + why)})
	}
	return nil
}

func (p *pass) backupOperation(backup *v1.PostgresqlBackup) operation.Operation {
	storage := p.Spec.Backup.StorageName(backup.Spec.Storage)
	wish := operation.Backup{Storage: storage, Type: operation.BackupType(backup.Spec.Type)}
	o := operation.New(operation.ID(backup.UID), wish)
	if backup.Status.Phase == v1.WorkRunning {
		o.Progress = operation.Progress{Phase: operation.Running, Member: backup.Status.Member}
	}
	return o
}

// writeBackupStatuses copies each backup's progress to its status, and deletes those of the
// operator's own making that nobody needs. It leaves the new statuses in backups.
func (p *pass) writeBackupStatuses(ctx context.Context, backups []v1.PostgresqlBackup, facts operation.Facts) error {
	statuses := make([]v1.PostgresqlBackupStatus, len(backups))
	for i := range backups {
		statuses[i] = p.describeBackup(&backups[i], facts)
	}
	p.view.updateRanges(statuses)

	failures := 0
	for i, status := range slices.Backward(statuses) {
		backup := &backups[i]
		if status.Phase == v1.WorkFailed {
			failures++
		}
		justFailed := status.Phase == v1.WorkFailed && backup.Status.Phase != v1.WorkFailed
		isOutdated := status.Phase == v1.WorkExpired || status.Phase == v1.WorkFailed && failures > keptFailures
		var err error
		if isOutdated && metav1.IsControlledBy(backup, p.Postgresql) {
			backup.Status = status
			err = client.IgnoreNotFound(p.client.Delete(ctx, backup, client.Preconditions{UID: &backup.UID}))
		} else {
			err = p.setBackupStatus(ctx, backup, status)
		}
		if err != nil {
			return err
		}
		if justFailed {
			failure := health.ReasonBackupFailed.Because(backup.Name + ": " + status.Message)
			p.announce(news{corev1.EventTypeWarning, failure})
		}
	}
	return nil
}

// lastCompleted gives the ID of the newest backup that has succeeded, if one has.
func lastCompleted(backups []v1.PostgresqlBackup) string {
	for _, backup := range slices.Backward(backups) {
		if backup.Status.Phase == v1.WorkCompleted {
			return string(backup.UID)
		}
	}
	return ""
}
