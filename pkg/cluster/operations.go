package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

// operations are a cluster's, during one pass. docs/operations.md describes their path:
//
//  1. A request is judged, and the verdict is written to a status. That is its receipt.
//  2. While a request with a receipt stands, its operation is admitted to the ledger.
//  3. The ledger is advanced, and written with the keys, which outlive the resource.
//  4. What runs is dispatched, and its progress is copied to the receipt.
type operations struct {
	ledger operation.Ledger
	// standing holds those that this pass has admitted. The others leave the ledger.
	standing map[operation.ID]bool
	// receipts are those of the annotations, the new ones included.
	receipts []v1.RequestStatus
}

func (all *operations) admit(o operation.Operation) {
	if all.standing == nil {
		all.standing = map[operation.ID]bool{}
	}
	all.standing[o.ID] = true
	all.ledger.Admit(o)
}

// openLedger reads the ledger from the Secret with the keys, and takes up the annotations.
// It reports whether the ledger could be read.
func (p *pass) openLedger(keys *corev1.Secret) bool {
	ledger, err := operation.ReadLedger(keys.Data[build.LedgerKey])
	if err != nil {
		p.obstruct(health.ReasonInvalidSecret, "Secret %s: %v", keys.Name, err)
		return false
	}
	p.view.operations = operations{ledger: ledger}
	p.takeRequests()
	return true
}

// advanceOperations takes up the backups too, and moves every operation on. It gives
// the ID of the last backup that has succeeded.
func (p *pass) advanceOperations(ctx context.Context, secrets *userSecrets) (finished string, err error) {
	backups, err := p.takeBackups(ctx)
	if err != nil {
		return "", err
	}
	facts := p.advanceLedger(secrets)
	if err := p.writeBackupStatuses(ctx, backups, facts); err != nil {
		return "", err
	}
	finished = lastCompleted(backups)
	return finished, p.scheduleBackups(ctx, backups, finished)
}

// advanceLedger decides what becomes of each operation, and gives the facts that it went by.
func (p *pass) advanceLedger(secrets *userSecrets) operation.Facts {
	p.takeRestore()
	p.keepStorageOperation()
	all := &p.view.operations
	all.ledger.Retain(func(o operation.Operation) bool { return all.standing[o.ID] })
	facts := p.operationFacts(secrets)
	p.comeBack(all.ledger.Advance(facts))
	p.findings.requests = all.describeRequests()
	p.findings.restore = p.describeRestore(facts)
	return facts
}

func (p *pass) operationFacts(secrets *userSecrets) operation.Facts {
	v := &p.view
	facts := operation.Facts{Now: p.now, Members: map[string]operation.Member{}, Rotated: secrets.rotated()}
	if v.newest != nil {
		facts.Term = v.newest.Term
		facts.Restores = v.newest.Restores
	}
	if leader := v.leader(); leader != nil {
		facts.Leader = leader.name
	}
	if worker := v.worker(func(*member) bool { return true }); worker != nil {
		facts.Worker = worker.name
	}
	if p.Spec.Backup != nil {
		for _, storage := range p.Spec.Backup.Storages {
			facts.Storages = append(facts.Storages, storage.Name)
		}
	}
	for _, m := range v.all() {
		for _, uid := range m.objectUIDs() {
			facts.Objects = append(facts.Objects, string(uid))
		}
		if m.pod == nil || m.arbiter {
			continue
		}
		known := operation.Member{Ready: m.ready(), Healthy: v.healthy(m)}
		if m.report != nil {
			known.Report = *m.report
		}
		facts.Members[m.name] = known
	}
	return facts
}

// rotated gives, for each user, the last request whose new password its stored Secret shows.
func (u *userSecrets) rotated() map[string]string {
	requests := map[string]string{}
	for user, secret := range u.secrets {
		if credentials, err := secret.storedCredentials(); err == nil && !credentials.Staged {
			requests[user] = credentials.Request
		}
	}
	return requests
}

// dispatch hands the agents the rollout's step and the operations that run. Those come
// last, so that a change of leader that a person has asked for takes precedence.
func (p *pass) dispatch(state *desired.State) {
	if parameters := p.stepAsOperation(); parameters != nil {
		o := operation.New("rollout", parameters)
		o.Phase = operation.Running
		state.Assign(o)
	}
	for _, o := range p.view.operations.ledger.Running() {
		switch o.Kind() {
		case operation.KindRestart:
			// The rollout passes it on, one member at a time. See restartAsked.
		case operation.KindReplace, operation.KindRotate:
			// The operator does these itself. See replaceMember and rotationAsked.
		default:
			state.Assign(o)
		}
	}
}

// stepAsOperation gives nil for a step that the agents have no part in. A rollout needs no
// entry in the ledger, because every pass works its step out afresh from the pods.
func (p *pass) stepAsOperation() operation.Parameters {
	switch step := p.findings.step; step.Act {
	case rollout.RestartInPlace:
		return operation.Restart{Member: step.Member.Name, Postmasters: []string{step.Member.Report.Started}}
	case rollout.SwitchOver:
		return operation.Switchover{Term: p.view.newest.Term, Candidate: step.Member.Name}
	}
	return nil
}
