package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// stamp gives a time as a resource keeps it.
func stamp(at time.Time) *metav1.Time {
	if at.IsZero() {
		return nil
	}
	return &metav1.Time{Time: at.Truncate(time.Second)}
}

func timeOf(at *metav1.Time) time.Time { return cmp.Or(at, &metav1.Time{}).Time }

// archive gives the leader's account of a storage, which is empty if there is none.
func (v *view) archive(storage string) report.Archive {
	if leader := v.leader(); leader != nil {
		for _, account := range leader.report.Leading.Archives {
			if account.Storage == storage {
				return account
			}
		}
	}
	return report.Archive{}
}

// describeStorages keeps what was last known while there is no leader.
func describeStorages(p *v1.Postgresql, v *view) (all []v1.StorageStatus) {
	for _, storage := range cmp.Or(p.Spec.Backup, &v1.Backup{}).Storages {
		s, account := v1.StorageStatus{Name: storage.Name}, v.archive(storage.Name)
		if at := slices.IndexFunc(p.Status.Storages, func(old v1.StorageStatus) bool { return old.Name == s.Name }); at >= 0 {
			s = *p.Status.Storages[at].DeepCopy()
		}
		if account.ID != "" {
			s.Message = shorten(cmp.Or(account.Failure, account.Untidy), 1000)
		}
		if survey := account.Survey; survey != nil {
			last := s.Restorable
			if s.Archive, s.LastBackup, s.Restorable = account.ID, stamp(survey.Newest), nil; !survey.From.IsZero() {
				to := slices.MaxFunc([]time.Time{survey.From, account.Changed, cmp.Or(last, &v1.Range{}).To.Time}, time.Time.Compare)
				s.Restorable = &v1.Range{From: *stamp(survey.From), To: *stamp(to)}
			}
		}
		all = append(all, s)
	}
	return all
}

// describeArchiving sets a condition that says nothing of whether clients are served.
func describeArchiving(status *v1.PostgresqlStatus, p *v1.Postgresql, v *view) {
	if p.Spec.Backup == nil {
		meta.RemoveStatusCondition(&status.Conditions, v1.ConditionArchiving)
		return
	}
	var filling, failing, lacking health.Cause
	for _, storage := range p.Spec.Backup.Storages {
		switch account := v.archive(storage.Name); {
		case account.Filling:
			outcome := "a full volume stops the cluster"
			if p.Spec.Unsafe.DropUnarchivedWAL {
				outcome = "it is dropped at a quarter of the volume"
			}
			filling = health.ReasonVolumeFilling.Because(fmt.Sprintf("at least %s of WAL waits for storage %s, and %s: %s",
				resource.NewQuantity(account.Pending, resource.BinarySI), storage.Name, outcome, cmp.Or(account.Failure, "the storage is too slow")))
		case account.Failure != "":
			failing = health.ReasonStorageFailing.Because("storage " + storage.Name + ": " + account.Failure)
		case v.leader() == nil || v.newest.Follows:
			lacking = health.ReasonNoPrimary.Because("nothing is archived while there is no primary")
		case account.Survey == nil || account.Survey.From.IsZero():
			lacking = health.ReasonNoBackup.Because("no backup in storage " + storage.Name + " is known to lead to the present")
		}
	}
	setCondition(status, v1.ConditionArchiving, cmp.Or(filling, failing, lacking), health.ReasonRestorable.Because("every storage has a backup and the WAL since"))
}
