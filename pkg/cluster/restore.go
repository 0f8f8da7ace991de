package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// takeRestore gives the next status of a restore in place.
func takeRestore(p *v1.Postgresql, v *view, now time.Time) *v1.RestoreStatus {
	spec, status := p.Spec.Restore, p.Status.Restore.DeepCopy()
	if spec != nil && (status == nil || spec.Sequence > status.Sequence) {
		return judgeRestore(p, v, &v1.RestoreStatus{Sequence: spec.Sequence, Phase: v1.WorkSkipped, Asked: *stamp(now)})
	}
	if status == nil || status.Member == "" || status.Phase == v1.WorkCompleted {
		return status
	}
	done := v.newest != nil && v.newest.Restores == uint64(status.Sequence)
	if status.Phase == v1.WorkRunning && !done {
		// A forced promotion meanwhile begins another archive.
		status.PreviousArchive = cmp.Or(presentArchive(p, v), status.PreviousArchive)
	}
	switch r := v.named(status.Member).report; {
	case done:
		status.Phase, status.Message = v1.WorkCompleted, ""
	case status.Phase != v1.WorkRunning:
	case spec == nil || spec.Sequence != status.Sequence:
		status.Phase, status.Message = v1.WorkSkipped, "it was withdrawn"
	case r == nil || r.Restore.Order != strconv.FormatInt(status.Sequence, 10):
		status.Message = "waiting for " + status.Member
	case r.Restore.Failure != "":
		status.Phase, status.Message = v1.WorkFailed, shorten("the data is as it was; to try again, raise spec.restore.sequence or repeat howdah restore: "+r.Restore.Failure, 2000)
	default:
		status.Message = fmt.Sprintf("%s (%d%%)", r.Restore.Step, r.Restore.Percent)
	}
	return status
}

func judgeRestore(p *v1.Postgresql, v *view, status *v1.RestoreStatus) *v1.RestoreStatus {
	fit := func(m *member) bool {
		return m.report != nil && m.report.Born && ordinalOf(m.name) < p.Spec.Instances && mayLead(p, m)
	}
	m := v.worker(fit)
	// It is most needed when nothing serves.
	for i := range v.members {
		if m == nil && fit(&v.members[i]) && running(v.members[i].pod.Status.ContainerStatuses, layout.PostgresContainer) {
			m = &v.members[i]
		}
	}
	switch {
	case m == nil || m.report.Follows:
		status.Phase, status.Message = v1.WorkFailed, "no member is running that could lead; raise spec.restore.sequence to try again"
	case v.newest.Restores >= uint64(status.Sequence):
		status.Phase = v1.WorkFailed
		status.Message = fmt.Sprintf("the data has been through restore %d already; raise spec.restore.sequence to %d",
			v.newest.Restores, v.newest.Restores+1)
	default:
		status.Phase, status.Member, status.PreviousArchive = v1.WorkRunning, m.name, presentArchive(p, v)
	}
	return status
}

// presentArchive has the same name in every storage. While there is no leader, it is the last that was seen.
func presentArchive(p *v1.Postgresql, v *view) (id string) {
	for _, storage := range p.Status.Storages {
		id = cmp.Or(v.archive(storage.Name).ID, id, storage.Archive)
	}
	return id
}

func mayLead(p *v1.Postgresql, m *member) bool {
	return !m.arbiter && !slices.ContainsFunc(p.Spec.Members, func(s v1.Member) bool { return s.Ordinal == ordinalOf(m.name) && s.NeverLead })
}

// restoreOrder acts only on what has reached status, so that it runs once.
func restoreOrder(p *v1.Postgresql) desired.RestoreOrder {
	spec, status := p.Spec.Restore, p.Status.Restore
	if spec == nil || status == nil || status.Phase != v1.WorkRunning || status.Sequence != spec.Sequence {
		return desired.RestoreOrder{}
	}
	return desired.RestoreOrder{
		Sequence: uint64(spec.Sequence), Member: status.Member, Storage: p.Spec.Backup.StorageName(spec.Storage), Target: compile.Target(spec.Target), Asked: status.Asked.UTC(),
	}
}
