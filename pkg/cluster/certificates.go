package cluster

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// reconcileCertificate keeps cert-manager's Certificate. No watch covers it, since its
// kind may not exist.
func (p *pass) reconcileCertificate(ctx context.Context, wish pki.Wish) error {
	want := p.Certificate(wish)
	if p.Spec.TLS.Issuer == nil {
		return p.removeCertificate(ctx, want)
	}
	have, err := p.getCertificate(ctx, want)
	if meta.IsNoMatchError(err) {
		p.obstruct(health.ReasonCertManagerMissing, "spec.tls.issuer needs cert-manager, which is not installed")
		p.comeBackIn(recheck)
		return nil
	}
	if err != nil {
		return p.unlessRefused(want, err)
	}
	m := &managed{want: want, have: have, ownership: p.ownershipOf(have)}
	if err := p.apply(ctx, m); err != nil || !m.applied {
		return err
	}

	ready := readinessOf(have)
	if ready.Status == metav1.ConditionTrue {
		p.note(want, v1.ObjectReady, "")
		p.comeBackIn(time.Minute)
	} else {
		p.note(want, v1.ObjectPending, ready.Message)
		p.comeBackIn(recheck)
	}
	return nil
}

// removeCertificate looks for one only if status names it, which spares most clusters the request.
func (p *pass) removeCertificate(ctx context.Context, like *unstructured.Unstructured) error {
	isCertificate := func(o v1.ObjectStatus) bool { return o.Kind == kindCertificate }
	if !slices.ContainsFunc(p.Status.Objects, isCertificate) {
		return nil
	}
	have, err := p.getCertificate(ctx, like)
	if meta.IsNoMatchError(err) {
		return nil
	}
	if err != nil {
		return p.unlessRefused(like, err)
	}
	if p.ownershipOf(have) != ours {
		return nil
	}
	return p.deleteExactly(ctx, have)
}

// getCertificate gives an empty one if there is none.
func (p *pass) getCertificate(ctx context.Context, like client.Object) (*unstructured.Unstructured, error) {
	have := &unstructured.Unstructured{}
	have.SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	return have, client.IgnoreNotFound(p.live.Get(ctx, client.ObjectKeyFromObject(like), have))
}

func readinessOf(certificate *unstructured.Unstructured) metav1.Condition {
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	// A status that cannot be read counts as none.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(certificate.Object, &typed)
	if ready := meta.FindStatusCondition(typed.Status.Conditions, "Ready"); ready != nil {
		return *ready
	}
	return metav1.Condition{Message: "cert-manager has not looked at it"}
}
