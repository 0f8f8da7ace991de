package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// annotations gives the one by which the operator is asked for each kind of operation.
var annotations = map[operation.Kind]string{
	operation.KindSwitchover:   v1.AnnotationSwitchover,
	operation.KindForcePromote: v1.AnnotationForcePromote,
	operation.KindRestart:      v1.AnnotationRestart,
	// A pod's data is given up together with its claims.
	operation.KindReinitialize: v1.AnnotationReplace,
}

func (k *Kubernetes) ask(ctx context.Context, r request) error {
	subject, instead := r.member, ""
	if r.kind == operation.KindSwitchover {
		subject = cmp.Or(subject, v1.AnyMember)
		instead = "\nWithout it, the leader hands over when its pod is deleted: " +
			"kubectl delete pod " + r.leader + " -n " + k.namespace
	}
	_, err := k.annotate(ctx, annotations[r.kind], subject, instead)
	return err
}

func (k *Kubernetes) restart(ctx context.Context, members []string, _ waiter, await func(string) error) error {
	p, err := k.resource(ctx)
	if err != nil {
		return err
	}
	if p.Spec.Failover.Paused {
		return refuse("the operator restarts nothing while the cluster is paused")
	}
	subject := members[0]
	if len(members) > 1 {
		subject = v1.AllMembers
	}
	if err := k.ask(ctx, request{kind: operation.KindRestart, member: subject}); err != nil {
		return err
	}
	// The operator goes on after a member whose restart went wrong, so the rest are followed too.
	var failures []error
	for _, member := range members {
		failures = append(failures, await(member))
		if ctx.Err() != nil || errors.Is(failures[len(failures)-1], CodeUnfinished) {
			break
		}
	}
	return errors.Join(failures...)
}

func (k *Kubernetes) pause(ctx context.Context, paused bool) error {
	_, err := k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		return edit{apply: pausePatch(paused), undo: pausePatch(p.Spec.Failover.Paused), taken: specSeen}, needValid(p)
	})
	return err
}

func (k *Kubernetes) lowerToQuorum(ctx context.Context) (wayBack string, err error) {
	var back mergePatch
	_, err = k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		back = modePatch(p.Spec.Durability.Mode)
		return edit{apply: modePatch(v1.DurabilityQuorum), undo: back, taken: specSeen}, needValid(p)
	})
	if err != nil {
		return "", err
	}
	spec, err := json.Marshal(back.Spec)
	wayBack = fmt.Sprintf(`run: kubectl patch postgresqls.howdah.dev/%s -n %s --type=merge -p '{"spec":%s}'`,
		k.Name, k.namespace, spec)
	return wayBack, err
}

func specSeen(p *v1.Postgresql) bool { return p.Status.ObservedGeneration >= p.Generation }

// needValid refuses while the spec is invalid, since the operator may then pass nothing on.
func needValid(p *v1.Postgresql) error {
	if err := p.Validate().ToAggregate(); err != nil {
		return refuse("the spec must be mended first: %w", err)
	}
	return nil
}

// annotate makes a request by annotation, and gives its value.
func (k *Kubernetes) annotate(ctx context.Context, annotation, subject, instead string) (string, error) {
	value := subject + "/" + time.Now().UTC().Format("20060102T150405Z") + "-" + rand.Text()[:4]
	p, err := k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		e := edit{apply: annotationPatch(annotation, &value), undo: annotationPatch(annotation, nil), instead: instead}
		if old, present := p.Annotations[annotation]; present {
			e.undo = annotationPatch(annotation, &old)
		}
		e.taken = func(p *v1.Postgresql) bool {
			return receiptOf(p, annotation, value) != nil || p.Annotations[annotation] != value
		}
		return e, needValid(p)
	})
	if err != nil {
		return "", err
	}
	receipt := receiptOf(p, annotation, value)
	if receipt == nil {
		return "", fmt.Errorf("someone else has changed the annotation %s meanwhile", annotation)
	}
	if receipt.Refused != "" {
		return "", refuse("the operator refuses: %s", receipt.Refused)
	}
	return value, nil
}

func receiptOf(p *v1.Postgresql, annotation, value string) *v1.RequestStatus {
	for _, receipt := range p.Status.Requests {
		if receipt.Annotation == annotation && receipt.Value == value {
			return &receipt
		}
	}
	return nil
}

// An edit is a change of one field of the resource, for the operator to act on.
type edit struct {
	// undo puts back what was there before apply.
	apply, undo mergePatch
	// taken reports whether the operator has seen it.
	taken func(*v1.Postgresql) bool
	// instead says what can be done without the operator.
	instead string
}

// submit makes the edit that prepare gives, and returns the resource once the operator has
// taken it. One that is not taken is withdrawn: it must not strike hours later, when the
// operator is back.
func (k *Kubernetes) submit(ctx context.Context, prepare func(*v1.Postgresql) (edit, error)) (*v1.Postgresql, error) {
	var e edit
	err := poll(ctx, func() (bool, error) {
		p, err := k.resource(ctx)
		if err != nil {
			return false, err
		}
		e, err = prepare(p)
		if err != nil {
			return false, err
		}
		// An interruption must not leave it open whether the request was made.
		err = k.patch(context.WithoutCancel(ctx), p, e.apply)
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return true, unanswered(err)
	})
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, refuse("nothing was done")
	}
	if err != nil {
		return nil, err
	}
	return k.awaitTaken(ctx, e)
}

// awaitTaken goes on for a while after ctx has ended, to withdraw the edit. The withdrawal names
// the version that was read, so that it and the operator's taking the edit exclude each other.
func (k *Kubernetes) awaitTaken(ctx context.Context, e edit) (*v1.Postgresql, error) {
	deadline := time.Now().Add(k.Patience)
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), k.Patience+2*k.timeout)
	defer cancel()

	var p *v1.Postgresql
	var trouble error
	withdrawn := false
	err := poll(lasting, func() (bool, error) {
		p, trouble = k.resource(lasting)
		if trouble != nil {
			return false, nil
		}
		if e.taken(p) {
			return true, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			trouble = k.patch(lasting, p, e.undo)
			withdrawn = trouble == nil
		}
		return withdrawn, nil
	})
	switch {
	case err != nil:
		// The trouble is quoted and not wrapped, since it must not choose the exit code.
		return nil, unfinished("the operator has not taken the request, which could not be withdrawn "+
			"and still stands: %s", fmt.Sprint(trouble))
	case withdrawn && ctx.Err() != nil:
		return nil, refuse("the request has been withdrawn")
	case withdrawn:
		return nil, refuse("%s, so the request has been withdrawn%s", k.operatorAbsent(), e.instead)
	}
	return p, nil
}

// unanswered marks a failed write that the API server has not plainly refused. After
// a timeout, a broken connection or an error of its own, it may have been made.
func unanswered(err error) error {
	answer, isAnswer := errors.AsType[*apierrors.StatusError](err)
	if err == nil || isAnswer && answer.ErrStatus.Code/100 == 4 {
		return err
	}
	return unfinished("the request may have been made, so look before you repeat it: %s", err.Error())
}

func (k *Kubernetes) operatorAbsent() string {
	return fmt.Sprintf("this needs the operator, which has not answered in %s "+
		"(is it running, and does it watch the namespace %s?)", k.Patience, k.namespace)
}
