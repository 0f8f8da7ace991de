package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// loadPast reads the requests that have been taken up from the Secret with the keys, and
// reports whether they could be read.
func (p *pass) loadPast(ctx context.Context, keys *corev1.Secret) (ok bool, err error) {
	p.view.past, err = readPast(keys.Data[build.PastKey])
	if err != nil {
		p.obstruct(health.ReasonInvalidSecret, "Secret %s: %v", keys.Name, err)
		return false, nil
	}
	if err := p.updatePast(ctx); err != nil {
		return false, err
	}
	return true, nil
}

// skipWhatItWasCreatedWith keeps the first pass's requests from ever running, however far that came.
func (p *pass) skipWhatItWasCreatedWith() {
	p.findings.requests = takeRequests(p.Postgresql, &p.view)
	sequence, _, _ := unstructured.NestedInt64(p.resource.Object, "spec", "restore", "sequence")
	if sequence > 0 {
		p.findings.restore = &v1.RestoreStatus{
			Sequence: sequence, Phase: v1.WorkSkipped, Asked: p.CreationTimestamp, Message: createdWithIt,
		}
	}
}

// advanceOperations moves requests, backups and a restore on, and gives their orders for the agents.
func (p *pass) advanceOperations(ctx context.Context) (desired.Orders, error) {
	p.findings.requests = takeRequests(p.Postgresql, &p.view)
	p.comeBack(expireForce(p.findings.requests, &p.view, p.now))
	orders, err := p.tendBackups(ctx, p.now)
	if err != nil {
		return orders, err
	}
	orders.Restore = restoreOrder(p.Postgresql)
	p.findings.restore = takeRestore(p.Postgresql, &p.view, p.now)
	return orders, nil
}

// dispatch puts the rollout's step into a desired state, and a change of leader that a person
// has asked for, which takes precedence.
func (p *pass) dispatch(state *desired.State) {
	switch step := p.findings.step; step.Act {
	case rollout.RestartInPlace:
		state.Members[ordinalOf(step.Member.Name)].Restart = step.Member.Report.Started
	case rollout.SwitchOver:
		state.Request = ha.Request{Term: p.view.newest.Term, Candidate: step.Member.Name}
	}
	if request, pending := pendingChange(p.Postgresql, &p.view); pending {
		state.Request = request
	}
}

// refused notes an error that trying again will not mend, and reports whether it was one.
func (p *pass) refused(object client.Object, err error) bool {
	return err != nil && p.unlessRefused(object, err) == nil
}
