package cluster

import (
	"context"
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
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

const (
	// recheck is how soon an obstacle that no watch covers is looked at again.
	recheck = 5 * time.Second
	// slowRecheck is the same for what is unlikely to change by itself.
	slowRecheck = 30 * time.Second
	// cacheDelay is how soon a pass is repeated that found the cache to be behind.
	cacheDelay = 200 * time.Millisecond
)

// pass is one reconciliation of one cluster. Its methods that take no context make no request
// to the API server: they decide, and note what they find.
type pass struct {
	*reconciler
	build.Cluster
	resource *unstructured.Unstructured
	// accepted is the spec that the pass goes by, and that Spec is decoded from. It is the
	// resource's own, unless specRefused says that this is invalid.
	accepted    acceptedSpec
	specRefused bool
	// now is when the pass began. Every decision goes by it.
	now time.Time
	// view and references are what the pass has read, and findings what it has made of that.
	view       view
	references references
	findings   findings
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
	step             rollout.Step
	storage          storagePlan
	// rollout is the progress of that, and nextProof when a member will have proved itself.
	rollout   rollout.Progress
	nextProof time.Time
	origin    v1.OriginStatus
	requests  []v1.RequestStatus
	storages  []v1.StorageStatus
	drill     *v1.DrillStatus
	restore   *v1.RestoreStatus
	// version is that of the data.
	version int32
	upgrade *v1.UpgradeStatus
	check   *v1.UpgradeCheck
}

// lastFindings gives those that stand in status until a pass knows better.
func lastFindings(status *v1.PostgresqlStatus) findings {
	return findings{
		origin:   lastOrigin(status),
		rollout:  status.Rollout,
		requests: status.Requests,
		storages: status.Storages,
		drill:    status.Drill,
		restore:  status.Restore,
		version:  status.Version,
		upgrade:  status.Upgrade,
		check:    status.UpgradeCheck,
	}
}

// obstruct notes an obstacle. Status names only the first that a pass meets.
func (p *pass) obstruct(reason health.Reason, format string, args ...any) {
	if !p.findings.obstacle.Found() {
		p.findings.obstacle = reason.Becausef(format, args...)
	}
}

// comeBack asks for another pass by a time, unless that is zero.
func (p *pass) comeBack(at time.Time) {
	if !at.IsZero() && (p.again.IsZero() || at.Before(p.again)) {
		p.again = at
	}
}

func (p *pass) comeBackIn(delay time.Duration) { p.comeBack(p.now.Add(delay)) }

func (p *pass) result() reconcile.Result {
	if p.again.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.again), time.Millisecond)}
}

// key names the resource, and the objects that have its name.
func (p *pass) key() client.ObjectKey { return p.keyOf(p.Name) }

func (p *pass) keyOf(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: p.Namespace, Name: name}
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	resource := newResource()
	err := r.client.Get(ctx, request.NamespacedName, resource)
	if apierrors.IsNotFound(err) || resource.GetDeletionTimestamp() != nil {
		return reconcile.Result{}, r.release(ctx, request.NamespacedName)
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	p, invalid := r.newPass(resource)
	err = p.run(ctx, invalid)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.Result{RequeueAfter: cacheDelay}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return p.result(), nil
}

// release ends what the garbage collector cannot, once a resource is gone.
func (r *reconciler) release(ctx context.Context, resource client.ObjectKey) error {
	r.keepers.Forget(resource)
	copiesErr := r.withdrawCopies(ctx, resource, nil)
	backupsErr := r.holdBackups(ctx, resource, "there is no such cluster")
	importErr := r.withdrawImport(ctx, resource)
	return errors.Join(copiesErr, backupsErr, importErr)
}

// newPass gives a pass even if the resource is invalid.
func (r *reconciler) newPass(resource *unstructured.Unstructured) (_ *pass, invalid error) {
	decoded, invalid := decode(resource)
	return &pass{
		reconciler: r,
		Cluster:    build.Cluster{Postgresql: decoded, Platform: r.platform},
		resource:   resource,
		accepted:   acceptedOf(resource),
		now:        time.Now(),
		findings:   lastFindings(&decoded.Status),
	}, invalid
}

// run leaves status as it is if converging fails, since half a pass would make it waver.
// The exception is in withdrawReady.
func (p *pass) run(ctx context.Context, invalid error) error {
	if err := p.observe(ctx); err != nil {
		return err
	}
	hasSpec, err := p.chooseSpec(ctx, invalid)
	if err != nil {
		return err
	}
	if hasSpec {
		if err := p.converge(ctx); err != nil {
			return p.withdrawReady(ctx, err)
		}
	}
	if p.isFirst() {
		p.skipWhatItWasCreatedWith()
	}
	if err := p.protectKept(ctx); err != nil {
		return err
	}
	// Clients depend on the first two, and none of the three on another.
	routeErr := p.withdrawLostAddress(ctx)
	labelsErr := p.labelPods(ctx)
	statusErr := p.writeStatus(ctx)
	return errors.Join(routeErr, labelsErr, statusErr)
}

// withdrawReady keeps a pass that fails again and again from hiding that the leader is lost.
// It returns that failure.
func (p *pass) withdrawReady(ctx context.Context, failure error) error {
	namesLostLeader := p.Status.Leader != "" && p.view.leader() == nil
	if !namesLostLeader || apierrors.IsConflict(failure) {
		return failure
	}
	present := describe(p.Postgresql, &p.view, &p.findings)
	statusErr := p.storeStatus(ctx, withMembersOf(&p.Status, &present))
	return errors.Join(failure, statusErr)
}

func (p *pass) writeStatus(ctx context.Context) error {
	return p.storeStatus(ctx, describe(p.Postgresql, &p.view, &p.findings))
}

func (p *pass) storeStatus(ctx context.Context, status v1.PostgresqlStatus) error {
	old := &p.Status
	if equality.Semantic.DeepEqual(old, &status) {
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil {
		return err
	}
	p.resource.Object["status"] = fields
	if err := p.client.Status().Update(ctx, p.resource); err != nil {
		return err
	}
	for _, news := range newsBetween(old, &status, &p.view) {
		p.announce(news)
	}
	return nil
}

// announce queues an event, and logs it.
func (p *pass) announce(n news) {
	// Events of one action are folded into the first, whatever they say.
	action := fmt.Sprintf("%s-%08x", n.Reason, crc32.ChecksumIEEE([]byte(n.Message)))
	p.events.Eventf(p.resource, nil, n.kind, string(n.Reason), action, "%s", shorten(n.Message, 1000))
	logrus.WithFields(logrus.Fields{"namespace": p.Namespace, "cluster": p.Name, "reason": n.Reason}).Info(n.Message)
}
