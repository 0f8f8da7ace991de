package health

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// The checks in this file ask whether the cluster could be restored. A storage gets only
// the gravest finding that applies to it.

// volumeFilling finds the storages for which so much WAL waits that a volume may fill.
func volumeFilling(f *facts) (found []Finding) {
	for _, archive := range f.archives {
		if archive.Filling {
			found = append(found, warning(ReasonVolumeFilling.Because(f.describeFilling(archive))))
		}
	}
	return found
}

// describeFilling says more in a condition, which is read without the advice beside it.
func (f *facts) describeFilling(archive report.Archive) string {
	if f.pass == nil {
		return fmt.Sprintf("at least %s of WAL waits for storage %s: %s",
			Bytes(archive.Pending), archive.Storage, cmp.Or(archive.Failure, "it does not keep up"))
	}
	outcome := "a full volume stops the cluster"
	if f.resource.Spec.Unsafe.DropUnarchivedWAL {
		outcome = "it is dropped at a quarter of the volume"
	}
	pending := resource.NewQuantity(archive.Pending, resource.BinarySI)
	return fmt.Sprintf("at least %s of WAL waits for storage %s, and %s: %s",
		pending, archive.Storage, outcome, cmp.Or(archive.Failure, "the storage is too slow"))
}

func storageFailing(f *facts) (found []Finding) {
	for _, archive := range f.archives {
		if archive.Failure != "" && !archive.Filling {
			why := ReasonStorageFailing.Becausef("storage %s: %s", archive.Storage, archive.Failure)
			found = append(found, warning(why))
		}
	}
	return found
}

// nothingArchived finds a cluster that has storages, and no leader to write to them.
func nothingArchived(f *facts) []Finding {
	if f.leader != "" || len(f.archives) == 0 {
		return nil
	}
	return only(warning(ReasonNoPrimary.Because("nothing is archived while there is no primary")))
}

// noBackup finds the storages from which the present cannot be restored.
func noBackup(f *facts) (found []Finding) {
	for _, archive := range f.archives {
		listed := archive.Survey != nil
		restorable := listed && !archive.Survey.From.IsZero()
		switch {
		case restorable || archive.Filling || archive.Failure != "":
		// The condition Archiving is a promise, so it is false until the storage has been listed.
		case f.pass != nil:
			why := ReasonNoBackup.Becausef("no backup in storage %s is known to lead to the present", archive.Storage)
			found = append(found, warning(why))
		case listed:
			why := ReasonNoBackup.Becausef("no backup in storage %s leads to the present", archive.Storage)
			found = append(found, warning(why))
		}
	}
	return found
}

func drillNotPassed(f *facts) []Finding {
	drill := f.pass.Drill
	switch {
	case drill == nil:
		return nil
	case drill.Failure != "":
		return only(warning(ReasonDrillFailed.Because(drill.Failure)))
	case drill.LastSuccess == nil:
		return only(notice(ReasonNotRunYet.Because("no drill has ended yet")))
	}
	return nil
}
