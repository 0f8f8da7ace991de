package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// recheck is how soon an obstacle that no watch covers is looked at again.
const recheck = 5 * time.Second

// pass is one reconciliation of one cluster.
type pass struct {
	*reconciler
	build.Cluster
	resource *unstructured.Unstructured
	view     view
	findings findings
	// again is when to come back though nothing changes, if that is needed.
	again time.Time
}

// findings are what converging adds to the view.
type findings struct {
	// obstacle keeps the spec from being met until a person acts.
	obstacle health.Cause
	objects  []v1.ObjectStatus
	notices  []report.Notice
	// revision is that of the desired state, and inputs the pods' digest. Both
	// are empty if the spec was not acted on.
	revision, inputs, arbiterInputs string
	// usersRevision is that of the users and databases, some of which may be
	// withoutPassword.
	usersRevision   string
	withoutPassword bool
	// pending is a change that only needs time, and poolers says why those are not all ready.
	pending, poolers health.Cause
	step             step
	origin           v1.OriginStatus
	requests         []v1.RequestStatus
	storages         []v1.StorageStatus
	drill            *v1.DrillStatus
	restore          *v1.RestoreStatus
}

func (p *pass) obstruct(reason health.Reason, format string, args ...any) {
	if p.findings.obstacle.Reason == "" {
		p.findings.obstacle = reason.Becausef(format, args...)
	}
}

// comeBack asks for another pass by a time, unless that is zero.
func (p *pass) comeBack(at time.Time) {
	if !at.IsZero() && (p.again.IsZero() || at.Before(p.again)) {
		p.again = at
	}
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p := &pass{reconciler: r, resource: newResource()}
	if err := r.client.Get(ctx, request.NamespacedName, p.resource); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	} else if err != nil || p.resource.GetDeletionTimestamp() != nil {
		r.keepers.Forget(request.NamespacedName)
		return reconcile.Result{}, errors.Join(r.withdraw(ctx, request.NamespacedName, nil), r.holdBackups(ctx, request.NamespacedName, "there is no such cluster"))
	}
	resource, invalid := decode(p.resource)
	p.Cluster = build.Cluster{Postgresql: resource, Platform: r.platform}
	last := &resource.Status
	p.findings = findings{
		origin: lastOrigin(last), requests: last.Requests, storages: last.Storages, drill: last.Drill, restore: last.Restore,
	}
	err := p.observe(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	if invalid != nil {
		p.obstruct(health.ReasonInvalidSpec, "%v", invalid)
	} else {
		err = p.converge(ctx)
	}
	if last.ObservedGeneration <= 0 {
		p.skipWhatItWasCreatedWith()
	}
	if err == nil {
		err = p.tendKept(ctx)
	}
	// Half a pass would make status waver.
	if err == nil {
		err = errors.Join(p.withdrawLostAddress(ctx), p.labelPods(ctx), p.writeStatus(ctx))
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		// The cache was behind.
		return reconcile.Result{RequeueAfter: 200 * time.Millisecond}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return p.result(), nil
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

func (p *pass) result() reconcile.Result {
	if p.again.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.again), time.Millisecond)}
}

// decode gives a resource with its metadata and status even if its spec is invalid.
func decode(resource *unstructured.Unstructured) (*v1.Postgresql, error) {
	data, err := json.Marshal(map[string]any{"spec": resource.Object["spec"]})
	var p *v1.Postgresql
	if err == nil {
		p, err = v1.Decode(data)
	}
	if err != nil {
		p = &v1.Postgresql{}
		if p.Default(); isExternal(resource) {
			p.Spec.External = &v1.Server{}
		}
	}
	var rest v1.Postgresql
	fields := map[string]any{"metadata": resource.Object["metadata"], "status": resource.Object["status"]}
	err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &rest))
	if p.ObjectMeta, p.Status = rest.ObjectMeta, rest.Status; err != nil {
		return p, err
	}
	return p, p.Validate().ToAggregate()
}

func isExternal(resource *unstructured.Unstructured) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(resource.Object, "spec", "external")
	return found
}

func (p *pass) writeStatus(ctx context.Context) error {
	old, status := &p.Status, describe(p.Postgresql, &p.view, &p.findings)
	if equality.Semantic.DeepEqual(old, &status) {
		return nil
	}
	var err error
	if p.resource.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status); err != nil {
		return err
	}
	if err := p.client.Status().Update(ctx, p.resource); err != nil {
		return err
	}
	for _, news := range newsBetween(old, &status, &p.view) {
		p.announce(news)
	}
	return nil
}

func (p *pass) announce(n news) {
	// Events of one action are folded into the first, whatever they say.
	action := fmt.Sprintf("%s-%08x", n.Reason, crc32.ChecksumIEEE([]byte(n.Message)))
	p.events.Eventf(p.resource, nil, n.kind, string(n.Reason), action, "%s", shorten(n.Message, 1000))
	logrus.WithFields(logrus.Fields{"namespace": p.Namespace, "cluster": p.Name, "reason": n.Reason}).Info(n.Message)
}
