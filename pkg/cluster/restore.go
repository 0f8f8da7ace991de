package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func restoreID(sequence int64) operation.ID {
	return operation.ID(fmt.Sprint("spec.restore=", sequence))
}

// takeRestore admits the restore in place whose receipt is status.restore. One that has failed
// or was withdrawn stays in the ledger, because its member may have gone too far to stop.
func (p *pass) takeRestore() {
	spec, receipt := p.Spec.Restore, p.Status.Restore
	if receipt == nil || receipt.Member == "" || receipt.Phase == v1.WorkCompleted {
		return
	}
	restore := operation.Restore{Sequence: uint64(receipt.Sequence), Asked: receipt.Asked.UTC()}
	stands := spec != nil && spec.Sequence == receipt.Sequence
	if stands {
		restore.Storage = p.Spec.Backup.StorageName(spec.Storage)
		restore.Target = compile.Target(spec.Target)
	}
	o := operation.New(restoreID(receipt.Sequence), restore)
	o.Progress = operation.Progress{Phase: operation.Phase(receipt.Phase), Member: receipt.Member}
	p.view.operations.admit(o)
	if !stands {
		p.view.operations.ledger.Withdraw(o.ID)
	}
}

// describeRestore gives the next status.restore: the receipt of a new request, or the last with its progress.
func (p *pass) describeRestore(facts operation.Facts) *v1.RestoreStatus {
	spec, status := p.Spec.Restore, p.Status.Restore.DeepCopy()
	if spec != nil && (status == nil || spec.Sequence > status.Sequence) {
		return p.judgeRestore(spec.Sequence)
	}
	if status == nil {
		return nil
	}
	o, admitted := p.view.operations.ledger.Get(restoreID(status.Sequence))
	hasNews := status.Phase == v1.WorkRunning || o.Phase == operation.Completed
	if !admitted || !hasNews {
		return status
	}
	if o.Phase != operation.Completed {
		// A forced promotion meanwhile begins another archive.
		status.PreviousArchive = cmp.Or(p.presentArchive(), status.PreviousArchive)
	}
	status.Phase = v1.WorkPhase(o.Phase)
	status.Message = restoreMessage(o, facts)
	return status
}

func restoreMessage(o operation.Operation, facts operation.Facts) string {
	switch {
	case o.Phase == operation.Failed:
		const advice = "the data is as it was; to try again, raise spec.restore.sequence or repeat howdah restore: "
		return shorten(advice+o.Message, 2000)
	case o.Ended():
		return o.Message
	case o.Step == "":
		return "waiting for " + o.Member
	}
	work := o.Parameters.(operation.Restore).Work(o, facts)
	return fmt.Sprintf("%s (%d%%)", work.Step, work.Percent)
}

func (p *pass) judgeRestore(sequence int64) *v1.RestoreStatus {
	receipt := &v1.RestoreStatus{Sequence: sequence, Phase: v1.WorkFailed, Asked: *stamp(p.now)}
	m := p.chooseRestorer()
	switch {
	case m == nil || m.report.Follows:
		receipt.Message = "no member is running that could lead; raise spec.restore.sequence to try again"
	case p.view.newest.Restores >= uint64(sequence):
		last := p.view.newest.Restores
		receipt.Message = fmt.Sprintf("the data has been through restore %d already; raise spec.restore.sequence to %d",
			last, last+1)
	default:
		receipt.Phase = v1.WorkRunning
		receipt.Member = m.name
		receipt.PreviousArchive = p.presentArchive()
	}
	return receipt
}

func (p *pass) chooseRestorer() *member {
	fit := func(m *member) bool {
		isWanted := slices.Contains(p.view.wanted(p.Postgresql), m)
		return m.report != nil && m.report.Born && isWanted && mayLead(p.Postgresql, m)
	}
	if m := p.view.worker(fit); m != nil {
		return m
	}
	// A restore is most needed when nothing serves.
	for _, m := range p.view.all() {
		if fit(m) && running(m.pod.Status.ContainerStatuses, layout.PostgresContainer) {
			return m
		}
	}
	return nil
}

// presentArchive has the same name in every storage. While there is no leader, it is the last that was seen.
func (p *pass) presentArchive() (id string) {
	for _, storage := range p.Status.Storages {
		id = cmp.Or(p.view.archive(storage.Name).ID, id, storage.Archive)
	}
	return id
}
