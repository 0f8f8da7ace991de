package cluster

import (
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The kinds that the operator treats apart from the others.
const (
	kindCertificate = "Certificate"
	kindClaim       = "PersistentVolumeClaim"
	kindConfigMap   = "ConfigMap"
	kindDeployment  = "Deployment"
	kindSecret      = "Secret"
	kindService     = "Service"
	kindStatefulSet = "StatefulSet"
)

// listedKinds are in status.objects even while nothing is wrong with them.
var listedKinds = []string{kindStatefulSet, kindDeployment, kindService, kindSecret, kindClaim, kindCertificate}

func kindOf(object client.Object) string {
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		return untyped.GetKind()
	}
	return reflect.TypeOf(object).Elem().Name()
}

// ownership says whose an object is, and so whether it may be written.
type ownership int

const (
	absent ownership = iota
	ours
	// leaving is being deleted, or is left over from an earlier resource of this name.
	leaving
	foreign
)

func (p *pass) ownershipOf(object client.Object) ownership {
	if object.GetUID() == "" {
		return absent
	}
	owner := metav1.GetControllerOf(object)
	switch {
	case owner == nil && !isMarkedFor(p.Name, object):
		return foreign
	case owner != nil && (owner.Kind != v1.Kind || owner.Name != p.Name):
		return foreign
	case owner != nil && owner.UID != p.UID, object.GetDeletionTimestamp() != nil:
		return leaving
	}
	return ours
}

// isMarkedFor reports whether an object has a cluster's annotation or its labels.
func isMarkedFor(cluster string, object client.Object) bool {
	labels := object.GetLabels()
	labelled := labels[v1.LabelManagedBy] == v1.ManagedBy && labels[v1.LabelInstance] == cluster
	return labelled || object.GetAnnotations()[layout.ClusterAnnotation] == cluster
}

// managed is an object as it should be, and as it is.
type managed struct {
	want, have client.Object
	ownership  ownership
	// news is told if the object is written.
	news news
	// applied is set once the object is known to be as it should be.
	applied bool
}

func (m *managed) writable() bool { return m.ownership == absent || m.ownership == ours }

// note gives an object its entry in status.
func (p *pass) note(object client.Object, state v1.ObjectState, message string) {
	kind := kindOf(object)
	if state == v1.ObjectReady && !slices.Contains(listedKinds, kind) {
		return
	}
	entry := v1.ObjectStatus{Kind: kind, Name: object.GetName(), State: state, Message: message}
	p.findings.objects = append(p.findings.objects, entry)
}

// noteBlocked says why an object is not writable.
func (p *pass) noteBlocked(m *managed) {
	p.comeBackIn(recheck)
	if m.ownership == leaving {
		p.note(m.want, v1.ObjectTerminating, "")
		return
	}
	p.note(m.want, v1.ObjectConflict, "it is not this cluster's, and is left alone")
	p.obstruct(health.ReasonConflict,
		"%s %s exists and is not this cluster's; remove it, or name the cluster otherwise",
		kindOf(m.want), m.want.GetName())
}

// isRefusal reports whether an error of the API server is one that trying again will not mend.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

func (p *pass) noteRefusal(object client.Object, err error) {
	p.note(object, v1.ObjectRefused, shorten(err.Error(), 1000))
	p.obstruct(health.ReasonRefused, "the API server refused %s %s: %v", kindOf(object), object.GetName(), err)
	p.comeBackIn(slowRecheck)
}

// unlessRefused passes the error of a write on, unless it is a refusal, which goes to status.
func (p *pass) unlessRefused(object client.Object, err error) error {
	if !isRefusal(err) {
		return err
	}
	p.noteRefusal(object, err)
	return nil
}
