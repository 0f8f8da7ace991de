package cluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// successionPause leaves the write Service to a new leader first. kube-proxy would hold that
// leader's address back for a second behind a change of the operator's.
const successionPause = 2 * time.Second

// withdrawLostAddress takes an address out of the write Service once the pod that had it is
// gone. Another pod may get that address, and with it the clients.
func (p *pass) withdrawLostAddress(ctx context.Context) error {
	if p.Spec.External != nil {
		return nil
	}
	slice, endpoints, err := p.readRoute(ctx)
	if err != nil {
		return err
	}
	lostInSlice := p.ownershipOf(slice) == ours && p.view.lostIn(slice)
	lostInEndpoints := p.ownershipOf(endpoints) == ours && p.view.lostAmong(endpoints)
	if !lostInSlice && !lostInEndpoints {
		return nil
	}
	if !successionIsOverdue(p.Postgresql, p.now) {
		p.comeBackIn(successionPause / 2)
		return nil
	}
	if lostInSlice {
		emptied := slice.DeepCopy()
		emptied.Endpoints = nil
		if err := p.patchIfUnchanged(ctx, slice, emptied); err != nil {
			return err
		}
	}
	if lostInEndpoints {
		emptied := endpoints.DeepCopy()
		emptied.Subsets = nil
		return p.patchIfUnchanged(ctx, endpoints, emptied)
	}
	return nil
}

// readRoute gives the two objects that say where the write Service leads. Either may be empty.
func (p *pass) readRoute(ctx context.Context) (*discoveryv1.EndpointSlice, *kube.Endpoints, error) {
	slice, endpoints := &discoveryv1.EndpointSlice{}, &kube.Endpoints{}
	if err := p.getCached(ctx, p.Name, slice); err != nil {
		return nil, nil, err
	}
	if err := p.getCached(ctx, p.Name, endpoints); err != nil {
		return nil, nil, err
	}
	return slice, endpoints, nil
}

// successionIsOverdue reports whether the cluster has been unready for successionPause,
// or expects no new leader.
func successionIsOverdue(p *v1.Postgresql, now time.Time) bool {
	ready := meta.FindStatusCondition(p.Status.Conditions, v1.ConditionReady)
	if ready == nil || p.Spec.Hibernate {
		return true
	}
	return ready.Status == metav1.ConditionFalse && now.Sub(ready.LastTransitionTime.Time) > successionPause
}

func (v *view) lostIn(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool {
		return !v.holdsAddress(endpoint.TargetRef, endpoint.Addresses[0])
	})
}

func (v *view) lostAmong(endpoints *kube.Endpoints) bool {
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			if !v.holdsAddress(address.TargetRef, address.IP) {
				return true
			}
		}
	}
	return false
}

// holdsAddress reports whether the pod that published an address may still have it.
func (v *view) holdsAddress(target *corev1.ObjectReference, address string) bool {
	if target == nil {
		return false
	}
	m := v.named(target.Name)
	if m == nil || m.pod == nil || m.pod.UID != target.UID {
		return false
	}
	status := m.pod.Status
	ended := status.Phase == corev1.PodFailed || status.Phase == corev1.PodSucceeded
	// The kubelet may give a new address later than the leader that has it.
	hasAddress := status.PodIP == address || slices.Contains(status.PodIPs, corev1.PodIP{IP: address})
	readdressed := status.PodIP != "" && !hasAddress && m != v.leader()
	return !ended && !readdressed
}
