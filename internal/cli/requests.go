package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// A request is a change of one field of the resource, for the operator to act on.
type request struct {
	// path leads to the field, and value and old are merge patches of it.
	path []string
	// value is what is asked for, and old puts back what was there.
	value, old json.RawMessage
	// taken reports whether the operator has seen it.
	taken func(*v1.Postgresql) bool
	// instead says what can be done without the operator.
	instead string
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // no value here can fail
	return data
}

// set changes a field, unless the resource has changed since it was read.
func (k *Kubernetes) set(ctx context.Context, p *v1.Postgresql, path []string, value json.RawMessage) error {
	for _, key := range slices.Backward(path[1:]) {
		value = encode(map[string]json.RawMessage{key: value})
	}
	patch := map[string]map[string]json.RawMessage{"metadata": {}}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil {
		return err
	}
	patch[path[0]] = fields
	patch["metadata"]["resourceVersion"] = encode(p.ResourceVersion)
	_, err := raw(ctx, k.to("PATCH", postgresqls).Name(k.Name).SetHeader("Content-Type", string(types.MergePatchType)).Param("fieldManager", "howdah-cli").Body([]byte(encode(patch))))
	return err
}

// unanswered marks a failed write that the API server has not plainly refused. After
// a timeout, a broken connection or an error of its own, it may have been made.
func unanswered(err error) error {
	if answer, ok := errors.AsType[*apierrors.StatusError](err); err == nil || ok && answer.ErrStatus.Code/100 == 4 {
		return err
	}
	return fmt.Errorf("the request may have been made, so look before you repeat it: %s%w", err.Error(), CodeUnfinished)
}

// submit makes the request that prepare gives, and returns the resource once the
// operator has taken it. One that is not taken is withdrawn: it must not strike
// hours later, when the operator is back.
func (k *Kubernetes) submit(ctx context.Context, prepare func(*v1.Postgresql) (request, error)) (p *v1.Postgresql, err error) {
	var r request
	err = poll(ctx, func() (bool, error) {
		if p, err = k.resource(ctx); err != nil {
			return false, err
		}
		if r, err = prepare(p); err != nil {
			return false, err
		}
		// An interruption must not leave it open whether the request was made.
		err = k.set(context.WithoutCancel(ctx), p, r.path, r.value)
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return true, unanswered(err)
	})
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, refuse("nothing was done")
	} else if err != nil {
		return nil, err
	}
	// The withdrawal names the version that was read, so that it and the operator's
	// taking the request exclude each other.
	deadline, withdrawn := time.Now().Add(k.Patience), false
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), k.Patience+2*k.timeout)
	defer cancel()
	var trouble error
	if poll(lasting, func() (bool, error) {
		if p, trouble = k.resource(lasting); trouble != nil || r.taken(p) {
			return trouble == nil, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			trouble = k.set(lasting, p, r.path, r.old)
			withdrawn = trouble == nil
		}
		return withdrawn, nil
	}) != nil {
		return nil, fmt.Errorf("the operator has not taken the request, which could not be withdrawn and still stands: %v%w", trouble, CodeUnfinished) //nolint:errorlint // its cause must not choose the exit code
	}
	switch {
	case withdrawn && ctx.Err() != nil:
		return nil, refuse("the request has been withdrawn")
	case withdrawn:
		return nil, refuse("%s, so the request has been withdrawn%s", k.operatorAbsent(), r.instead)
	}
	return p, nil
}

func (k *Kubernetes) operatorAbsent() string {
	return fmt.Sprintf("this needs the operator, which has not answered in %s (is it running, and does it watch the namespace %s?)", k.Patience, k.namespace)
}

// heeded refuses while the spec is invalid, since the operator then passes nothing on.
func heeded(p *v1.Postgresql) error {
	if err := p.Validate().ToAggregate(); err != nil {
		return refuse("the spec must be mended first: %w", err)
	}
	return nil
}

// annotate makes a request by annotation, and gives its value.
func (k *Kubernetes) annotate(ctx context.Context, annotation, subject, instead string) (string, error) {
	value := subject + "/" + time.Now().UTC().Format("20060102T150405Z") + "-" + rand.Text()[:4]
	find := func(p *v1.Postgresql) int {
		return slices.IndexFunc(p.Status.Requests, func(r v1.RequestStatus) bool { return r.Annotation == annotation && r.Value == value })
	}
	p, err := k.submit(ctx, func(p *v1.Postgresql) (request, error) {
		r := request{path: []string{"metadata", "annotations", annotation}, value: encode(value), instead: instead}
		if old, present := p.Annotations[annotation]; present {
			r.old = encode(old)
		}
		r.taken = func(p *v1.Postgresql) bool { return find(p) >= 0 || p.Annotations[annotation] != value }
		return r, heeded(p)
	})
	switch {
	case err != nil:
		return "", err
	case find(p) < 0:
		return "", fmt.Errorf("someone else has changed the annotation %s meanwhile", annotation)
	case p.Status.Requests[find(p)].Refused != "":
		return "", refuse("the operator refuses: %s", p.Status.Requests[find(p)].Refused)
	}
	return value, nil
}

func (k *Kubernetes) changeLeader(ctx context.Context, status *health.Status, candidate string, force bool) (err error) {
	if force {
		_, err = k.annotate(ctx, v1.AnnotationForcePromote, candidate, "")
	} else {
		_, err = k.annotate(ctx, v1.AnnotationSwitchover, cmp.Or(candidate, v1.AnyMember),
			"\nWithout it, the leader hands over when its pod is deleted: kubectl delete pod "+status.Leader+" -n "+k.namespace)
	}
	return err
}

func specSeen(p *v1.Postgresql) bool { return p.Status.ObservedGeneration >= p.Generation }

func (k *Kubernetes) pause(ctx context.Context, paused bool) error {
	_, err := k.submit(ctx, func(p *v1.Postgresql) (request, error) {
		return request{path: []string{"spec", "failover", "paused"}, value: encode(paused), old: encode(p.Spec.Failover.Paused), taken: specSeen}, heeded(p)
	})
	return err
}

func (k *Kubernetes) restart(ctx context.Context, members []string, await func(string) error) error {
	subject := members[0]
	if len(members) > 1 {
		subject = v1.AllMembers
	}
	if p, err := k.resource(ctx); err != nil {
		return err
	} else if p.Spec.Failover.Paused {
		return refuse("the operator restarts nothing while the cluster is paused")
	}
	_, err := k.annotate(ctx, v1.AnnotationRestart, subject, "")
	for _, member := range members {
		if err == nil {
			err = await(member)
		}
	}
	return err
}

func (k *Kubernetes) reinit(ctx context.Context, member string) error {
	_, err := k.annotate(ctx, v1.AnnotationReplace, member, "")
	return err
}

// operated gives the resource for a verb that only the operator can carry out.
func operated(target Target, what string) (*Kubernetes, error) {
	if k, ok := target.(*Kubernetes); ok {
		return k, nil
	}
	return nil, refuse("%s are the operator's work, and exist only on Kubernetes", what)
}
