package cluster

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// size is how many members there should be for now. Members beyond the spec stay
// until the leader has moved away from them, and then until they are no voters.
type size struct {
	// replicas are running, and members of those count in the cluster.
	replicas, members int32
}

func sizeFor(p *v1.Postgresql, v *view) size {
	wanted := p.Spec.Instances
	s := size{replicas: max(wanted, v.replicasInUse()), members: wanted}
	if leader := v.leader(); leader == nil || ordinalOf(leader.name) >= wanted {
		s.members = s.replicas
	}
	if p.Spec.Hibernate {
		s.replicas = 0
	}
	return s
}

// replicasInUse is the fewest replicas that include every member which the cluster still needs.
func (v *view) replicasInUse() (replicas int32) {
	if v.newest != nil {
		for _, name := range v.newest.Needed {
			if v.named(name) != nil {
				replicas = max(replicas, ordinalOf(name)+1)
			}
		}
		return replicas
	}
	// Nothing is known, so nothing that runs is taken away.
	for ordinal, m := range v.members {
		if m.pod != nil && m.pod.Status.Phase == corev1.PodRunning && m.pod.DeletionTimestamp == nil {
			replicas = int32(ordinal) + 1
		}
	}
	return replicas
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
	state.MayHoldData = p.view.mayHoldData(p.Postgresql, record.GetCreationTimestamp())
	p.dispatch(&state)
	return state
}

// mayHoldData names the members whose claims may have data that the record does not know of.
func (v *view) mayHoldData(p *v1.Postgresql, holderCreated metav1.Time) (names []string) {
	// With etcd, the record can vanish while its holder here stays.
	hasServed := p.Status.Phase != v1.PhasePending && p.Status.Term > 0
	recordMayBeLost := p.Spec.Store.Etcd != nil && hasServed
	for _, m := range v.members {
		if len(m.claims) == 0 {
			continue
		}
		if recordMayBeLost || m.claims[0].CreationTimestamp.Before(&holderCreated) {
			names = append(names, m.name)
		}
	}
	return names
}
