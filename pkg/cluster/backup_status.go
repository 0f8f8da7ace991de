package cluster

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// stamp gives a time as a resource keeps it: in whole seconds, and nil if it is zero.
func stamp(at time.Time) *metav1.Time {
	if at.IsZero() {
		return nil
	}
	return &metav1.Time{Time: at.Truncate(time.Second)}
}

// timeOf is the reverse of stamp.
func timeOf(at *metav1.Time) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.Time
}

// archive gives the leader's account of a storage, which is empty if there is none.
func (v *view) archive(storage string) report.Archive { return v.leaderReport().Archive(storage) }

// describeStorages gives the status of each storage in the spec.
func describeStorages(p *v1.Postgresql, v *view) []v1.StorageStatus {
	if p.Spec.Backup == nil {
		return nil
	}
	var all []v1.StorageStatus
	for _, storage := range p.Spec.Backup.Storages {
		status := v1.StorageStatus{Name: storage.Name}
		at := slices.IndexFunc(p.Status.Storages, func(last v1.StorageStatus) bool { return last.Name == storage.Name })
		if at >= 0 {
			status = *p.Status.Storages[at].DeepCopy()
		}
		updateStorage(&status, v.archive(storage.Name))
		all = append(all, status)
	}
	return all
}

// updateStorage changes only what the account knows. So the last status stands while there
// is no leader, and until a new one has listed the storage.
func updateStorage(status *v1.StorageStatus, account report.Archive) {
	if account.ID != "" {
		status.Message = shorten(cmp.Or(account.Failure, account.Untidy), storageMessageLimit)
	}
	survey := account.Survey
	if survey == nil {
		return
	}
	status.Archive = account.ID
	status.LastBackup = stamp(survey.Newest)
	if survey.From.IsZero() {
		status.Restorable = nil
		return
	}
	// The end of the range never moves back, though a new leader may know of no commit yet.
	ends := []time.Time{survey.From, account.Changed}
	if status.Restorable != nil {
		ends = append(ends, status.Restorable.To.Time)
	}
	status.Restorable = &v1.Range{From: *stamp(survey.From), To: *stamp(slices.MaxFunc(ends, time.Time.Compare))}
}
