package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// reportPause spaces reports out, and lets an election's own writes go first.
const reportPause = 200 * time.Millisecond

// watched is an object with the last copy that a watch or a write gave.
type watched[T any] struct {
	kube.Object[T]
	last atomic.Pointer[T]
}

func (w *watched[T]) source(ctx context.Context, signal func()) error {
	return w.Watch(ctx, func(value *T) {
		w.last.Store(value)
		signal()
	})
}

// change writes what edit makes of the object, if that is anything. An update
// names the version that it replaces, so a stale copy does no harm.
func (w *watched[T]) change(ctx context.Context, edit func(T) (*T, error)) (err error) {
	value := w.last.Load()
	if value == nil {
		if value, err = w.Get(ctx); err != nil {
			return err
		}
	}
	next, err := edit(*value)
	if next != nil && err == nil {
		value, err = w.Update(ctx, next)
	}
	if err != nil {
		w.last.Store(nil)
		return fmt.Errorf("%s: %w", w, err)
	}
	if next != nil {
		w.last.Store(value)
	}
	return nil
}

// publish points the write Service at this pod while it leads, and keeps its
// report. It does the first as soon as the record names it, since kube-proxy
// takes about as long as the promotion.
func (p *pod) publish(ctx context.Context, member *agent.Agent) {
	slice := &watched[discoveryv1.EndpointSlice]{Object: p.client.EndpointSlice(p.cluster)}
	endpoints := &watched[kube.Endpoints]{Object: p.client.Endpoints(p.cluster)}
	changes := store.Follow(ctx, p.log, slice.source, endpoints.source)
	var published atomic.Uint64
	reportDue := make(chan struct{}, 1)
	go p.report(ctx, member, &published, reportDue)

	for pause, retry := time.Duration(0), (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-member.Changed():
		case <-changes:
		case <-retry:
		}
		var err error
		if self := member.Cluster().Self; self.Leading != nil {
			attempt, cancel := context.WithTimeout(ctx, requestTimeout)
			if err = slice.change(attempt, p.pointSlice(self.Term)); err == nil {
				published.Store(uint64(self.Term))
				err = endpoints.change(attempt, p.pointEndpoints(self.Term))
			} else {
				published.Store(0)
			}
			cancel()
		}
		if retry = nil; err != nil {
			pause = min(2*pause+10*time.Millisecond, 2*time.Second)
			if retry = time.After(pause); pause > time.Second {
				p.log.WithError(err).Warn("Could not point the write Service here")
			}
		} else {
			pause = 0
		}
		wake.Up(reportDue)
	}
}

// withdraw takes this pod's address out of the write Service, since another pod may get it.
// The operator does the same once the pod has gone, but it may be down.
func (p *pod) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	slice := &watched[discoveryv1.EndpointSlice]{Object: p.client.EndpointSlice(p.cluster)}
	endpoints := &watched[kube.Endpoints]{Object: p.client.Endpoints(p.cluster)}
	err := errors.Join(slice.change(ctx, p.leaveSlice), endpoints.change(ctx, p.leaveEndpoints))
	if err != nil {
		p.log.WithError(err).Warn("Could not take this pod out of the write Service")
	}
}

func (p *pod) isSelf(target *corev1.ObjectReference) bool {
	return target != nil && target.UID == types.UID(p.uid)
}

func (p *pod) leaveSlice(slice discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	if len(slice.Endpoints) == 0 || !p.isSelf(slice.Endpoints[0].TargetRef) {
		return nil, nil
	}
	slice.Endpoints = nil
	return &slice, nil
}

func (p *pod) leaveEndpoints(endpoints kube.Endpoints) (*kube.Endpoints, error) {
	subsets := endpoints.Subsets
	if len(subsets) == 0 || len(subsets[0].Addresses) == 0 || !p.isSelf(subsets[0].Addresses[0].TargetRef) {
		return nil, nil
	}
	endpoints.Subsets = nil
	return &endpoints, nil
}

// stamp refuses to overwrite a later leader, and reports whether the term is new.
func (p *pod) stamp(meta *metav1.ObjectMeta, term ha.Term) (changed bool, err error) {
	stamped, _ := strconv.ParseUint(meta.Annotations[layout.TermAnnotation], 10, 64)
	switch {
	case meta.Annotations[layout.ClusterAnnotation] != p.cluster:
		return false, errors.New("it is not this cluster's")
	case ha.Term(stamped) > term:
		return false, fmt.Errorf("the leader of term %d has it", stamped)
	}
	*meta = *meta.DeepCopy()
	meta.Annotations[layout.TermAnnotation] = strconv.FormatUint(uint64(term), 10)
	return ha.Term(stamped) != term, nil
}

func (p *pod) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{Kind: "Pod", Namespace: p.namespace, Name: p.name, UID: types.UID(p.uid)}
}

func (p *pod) pointSlice(term ha.Term) func(discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	return func(slice discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
		want := []discoveryv1.Endpoint{{Addresses: []string{p.ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}, NodeName: &p.node, TargetRef: p.reference()}}
		if changed, err := p.stamp(&slice.ObjectMeta, term); err != nil || !changed && reflect.DeepEqual(slice.Endpoints, want) {
			return nil, err
		}
		slice.Endpoints = want
		return &slice, nil
	}
}

func (p *pod) pointEndpoints(term ha.Term) func(kube.Endpoints) (*kube.Endpoints, error) {
	return func(endpoints kube.Endpoints) (*kube.Endpoints, error) {
		want := []kube.EndpointSubset{{
			Addresses: []corev1.EndpointAddress{{IP: p.ip, NodeName: &p.node, TargetRef: p.reference()}},
			Ports:     []corev1.EndpointPort{{Name: "postgres", Port: layout.PostgresPort, Protocol: corev1.ProtocolTCP}},
		}}
		if changed, err := p.stamp(&endpoints.ObjectMeta, term); err != nil || !changed && reflect.DeepEqual(endpoints.Subsets, want) {
			return nil, err
		}
		endpoints.Subsets = want
		return &endpoints, nil
	}
}

// report keeps this member's entry among the reports, also if that is removed.
func (p *pod) report(ctx context.Context, member *agent.Agent, published *atomic.Uint64, due <-chan struct{}) {
	reports := &watched[corev1.ConfigMap]{Object: p.client.ConfigMap(layout.Reports(p.cluster))}
	changes := store.Follow(ctx, p.log, reports.source)
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-changes:
		case <-retry:
		}
		time.Sleep(reportPause)
		self := member.Cluster().Self
		if self.Pod = p.uid; self.Leading != nil {
			self.Leading.Published = published.Load() == uint64(self.Term)
		}
		value, err := json.Marshal(self)
		if holder := reports.last.Load(); err != nil || self.Name == "" || holder != nil && holder.Data[p.name] == string(value) {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		holder, err := kube.SetKey(attempt, reports.Object, p.name, string(value))
		cancel()
		if reports.last.Store(holder); err != nil {
			p.log.WithError(err).Debug("Could not report")
			retry = time.After(time.Second)
		}
	}
}
