package cluster

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// size is how many members there should be for now. Members beyond the spec stay
// until the leader has moved away from them, and then until they are no voters.
type size struct {
	// replicas are running, and members of those count in the cluster.
	replicas, members int32
}

func sizeFor(p *v1.Postgresql, v *view) size {
	wanted := p.Spec.Instances
	s := size{wanted, wanted}
	if v.newest == nil {
		// Nothing is known, so nothing that runs is taken away.
		for ordinal, m := range v.members {
			if m.pod != nil && m.pod.Status.Phase == corev1.PodRunning && m.pod.DeletionTimestamp == nil {
				s.replicas = max(s.replicas, int32(ordinal)+1)
			}
		}
	} else {
		for _, name := range v.newest.Needed {
			if v.named(name) != nil {
				s.replicas = max(s.replicas, ordinalOf(name)+1)
			}
		}
	}
	if leader := v.leader(); leader == nil || ordinalOf(leader.name) >= wanted {
		s.members = s.replicas
	}
	if p.Spec.Hibernate {
		s.replicas = 0
	}
	return s
}

// steer adds to a desired state what depends on how the cluster is now.
func (p *pass) steer(state desired.State, s size, record client.Object) desired.State {
	state.Holder = string(record.GetUID())
	for ordinal := p.Spec.Instances; ordinal < s.members; ordinal++ {
		state.Members = append(state.Members, desired.Member{Name: p.MemberName(ordinal), Priority: math.MinInt32})
	}
	if p.Spec.Arbiter != nil {
		state.Members = append(state.Members, desired.Member{Name: p.ArbiterName(), Arbiter: true, NeverLead: true})
	}
	for _, m := range p.view.members {
		// With etcd, the record can vanish while its holder here stays.
		older := len(m.claims) > 0 && (m.claims[0].CreationTimestamp.Before(new(record.GetCreationTimestamp())) || state.Etcd != nil && p.Status.Phase != v1.PhasePending && p.Status.Term > 0)
		if older {
			state.MayHoldData = append(state.MayHoldData, m.name)
		}
	}
	switch step := p.findings.step; step.act {
	case restartInPlace:
		state.Members[ordinalOf(step.member.name)].Restart = step.member.report.Started
	case switchOver:
		state.Request = ha.Request{Term: p.view.newest.Term, Candidate: step.member.name}
	}
	if request, pending := pendingChange(p.Postgresql, &p.view); pending {
		state.Request = request
	}
	return state
}
