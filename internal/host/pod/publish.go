package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// reportPause spaces reports out, and lets an election's own writes go first.
const reportPause = 200 * time.Millisecond

// watched is an object with the last copy that a watch or a write gave.
type watched[T any] struct {
	kube.Object[T]
	last atomic.Pointer[T]
	// pace limits each request, so that a caller needs no limit of its own.
	pace store.Pace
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
		value, err = store.Read(ctx, &w.pace, requestTimeout, w.Get)
		if err != nil {
			return err
		}
	}
	next, err := edit(*value)
	if next != nil && err == nil {
		err = w.pace.Write(ctx, requestTimeout, func(ctx context.Context) (err error) {
			value, err = w.Update(ctx, next)
			return err
		})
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

// publish points the write Service at this pod while it takes writes, and keeps its report up to date.
func (p *pod) publish(ctx context.Context, member *agent.Agent) {
	service := p.writeService()
	changes := store.Follow(ctx, p.log, service.slice.source, service.endpoints.source)
	reportDue := make(chan struct{}, 1)
	go p.report(ctx, member, &service.published, reportDue)

	backoff := retry.Backoff{First: 10 * time.Millisecond, Longest: 2 * time.Second}
	// Any change ends the pause after a failure early, so this is a timer and no sleep.
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-member.Changed():
		case <-changes:
		case <-again:
		}
		due, err := p.route(ctx, service, member.Cluster().Self)
		if err == nil {
			backoff.Reset()
			again = nil
			if !due.IsZero() {
				again = time.After(time.Until(due))
			}
		} else {
			pause := backoff.Next()
			again = time.After(pause)
			// A conflict or two is usual when the leader changes, and is not worth a warning.
			if pause > time.Second {
				p.log.WithError(err).Warn("Could not keep the write Service right")
			}
		}
		wake.Up(reportDue)
	}
}

// route takes one step with the write Service. It gives the time for the next, if there is one.
func (p *pod) route(ctx context.Context, service *writeService, self report.Member) (due time.Time, err error) {
	standing := standing{
		leads:   self.Leads(),
		standby: self.Role == report.Standby,
		listed:  p.isIn(service.slice.last.Load()),
		exposed: p.exposure.exposed.Load(),
	}
	step, due := service.routing.decide(time.Now(), standing)
	// The exposure comes before the write, which may land even if it fails.
	if standing.leads || standing.listed {
		p.setExposed(true)
	}
	switch step {
	case stepPoint:
		err = p.point(ctx, service, self.Term)
	case stepLeave:
		err = p.leave(ctx, service)
	case stepAdmit:
		err = p.endExposure(ctx, service)
	case stepNone:
	}
	return due, err
}

// writeService holds the two objects that give the write Service its address.
type writeService struct {
	slice     watched[discoveryv1.EndpointSlice]
	endpoints watched[kube.Endpoints]
	// published is the term for which the slice is known to point at this pod, or 0.
	published atomic.Uint64
	routing   routing
}

func (p *pod) writeService() *writeService {
	service := &writeService{}
	service.slice.Object = p.client.EndpointSlice(p.cluster)
	service.endpoints.Object = p.client.Endpoints(p.cluster)
	return service
}

// point writes the slice first, since that is what kube-proxy reads.
func (p *pod) point(ctx context.Context, service *writeService, term ha.Term) error {
	var address string
	err := service.slice.change(ctx, func(slice discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
		address = p.addressOf(slice.AddressType)
		return p.pointSlice(term)(slice)
	})
	if err != nil {
		service.published.Store(0)
		return err
	}
	service.published.Store(uint64(term))
	return service.endpoints.change(ctx, p.pointEndpoints(term, address))
}

// withdraw takes this pod's address out of the write Service, since another pod may get it.
// The operator does the same once the pod has gone, but it may be down.
func (p *pod) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := p.leave(ctx, p.writeService()); err != nil {
		p.log.WithError(err).Warn("Could not take this pod out of the write Service")
	}
}

func (p *pod) leave(ctx context.Context, service *writeService) error {
	service.published.Store(0)
	sliceErr := service.slice.change(ctx, p.leaveSlice)
	endpointsErr := service.endpoints.change(ctx, p.leaveEndpoints)
	return errors.Join(sliceErr, endpointsErr)
}

// addressOf gives the pod's address of a family, if it has one. The Service's family need
// not be the pod's first, since that is up to each node.
func (p *pod) addressOf(family discoveryv1.AddressType) string {
	for _, address := range append([]string{p.ip}, p.ips...) {
		if strings.Contains(address, ":") == (family == discoveryv1.AddressTypeIPv6) {
			return address
		}
	}
	return ""
}

func (p *pod) has(address string) bool { return address == p.ip || slices.Contains(p.ips, address) }

// isIn goes by the address, which an earlier pod may have published. The slice may be nil.
func (p *pod) isIn(slice *discoveryv1.EndpointSlice) bool {
	isSelf := func(endpoint discoveryv1.Endpoint) bool { return slices.ContainsFunc(endpoint.Addresses, p.has) }
	return slice != nil && slices.ContainsFunc(slice.Endpoints, isSelf)
}

func (p *pod) leaveSlice(slice discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	if !p.isIn(&slice) {
		return nil, nil
	}
	slice.Endpoints = nil
	return &slice, nil
}

func (p *pod) leaveEndpoints(endpoints kube.Endpoints) (*kube.Endpoints, error) {
	subsets := endpoints.Subsets
	if len(subsets) == 0 || len(subsets[0].Addresses) == 0 || !p.has(subsets[0].Addresses[0].IP) {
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
		address := p.addressOf(slice.AddressType)
		if address == "" {
			return nil, fmt.Errorf("the Service is for %s, and this pod knows no such address of its own",
				slice.AddressType)
		}
		want := []discoveryv1.Endpoint{{
			Addresses:  []string{address},
			Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
			NodeName:   &p.node,
			TargetRef:  p.reference(),
		}}
		newTerm, err := p.stamp(&slice.ObjectMeta, term)
		if err != nil {
			return nil, err
		}
		if !newTerm && reflect.DeepEqual(slice.Endpoints, want) {
			return nil, nil
		}
		slice.Endpoints = want
		return &slice, nil
	}
}

func (p *pod) pointEndpoints(term ha.Term, address string) func(kube.Endpoints) (*kube.Endpoints, error) {
	return func(endpoints kube.Endpoints) (*kube.Endpoints, error) {
		want := []kube.EndpointSubset{{
			Addresses: []corev1.EndpointAddress{{IP: address, NodeName: &p.node, TargetRef: p.reference()}},
			Ports: []corev1.EndpointPort{
				{Name: "postgres", Port: layout.PostgresPort, Protocol: corev1.ProtocolTCP},
			},
		}}
		newTerm, err := p.stamp(&endpoints.ObjectMeta, term)
		if err != nil {
			return nil, err
		}
		if !newTerm && reflect.DeepEqual(endpoints.Subsets, want) {
			return nil, nil
		}
		endpoints.Subsets = want
		return &endpoints, nil
	}
}

// report keeps this member's entry among the reports, also if that is removed.
func (p *pod) report(ctx context.Context, member *agent.Agent, published *atomic.Uint64, due <-chan struct{}) {
	reports := &watched[corev1.ConfigMap]{Object: p.client.ConfigMap(layout.Reports(p.cluster))}
	changes := store.Follow(ctx, p.log, reports.source)
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-changes:
		case <-again:
		}
		if retry.Sleep(ctx, reportPause) != nil {
			return
		}
		self := member.Report()
		self.Pod = p.uid
		self.RefusesClients = p.exposure.exposed.Load() && self.Role == report.Standby && !self.Follows
		if self.Leading != nil {
			self.Leading.Published = published.Load() == uint64(self.Term)
		}
		value, err := json.Marshal(self)
		if err != nil || self.Name == "" {
			continue
		}
		err = p.writeReport(ctx, reports, string(value))
		p.reporting.Log(p.log, "Could not report to the operator", err)
		if err != nil {
			again = time.After(time.Second)
		}
	}
}

// writeReport sends nothing if the ConfigMap is known to hold the value already.
func (p *pod) writeReport(ctx context.Context, reports *watched[corev1.ConfigMap], value string) error {
	if holder := reports.last.Load(); holder != nil && holder.Data[p.name] == value {
		return nil
	}
	err := reports.pace.Write(ctx, requestTimeout, func(ctx context.Context) error {
		holder, err := kube.SetKey(ctx, reports.Object, p.name, value)
		reports.last.Store(holder)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		// Only an answer to a read shows that the API server is slow, and gets the next write more time.
		holder, _ := store.Read(ctx, &reports.pace, requestTimeout, reports.Get)
		reports.last.Store(holder)
	}
	return err
}
