package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// appliedAnnotation digests what was last applied. It shows that a field has
// been taken out of the spec, which a comparison with the object cannot.
const appliedAnnotation = "howdah.dev/applied"

// standing says whether an object may be written.
type standing int

const (
	absent standing = iota
	ours
	// leaving is being deleted, or is left over from an earlier resource of this name.
	leaving
	foreign
)

func (p *pass) standingOf(object client.Object) standing {
	owner := metav1.GetControllerOf(object)
	labels := object.GetLabels()
	marked := object.GetAnnotations()[layout.ClusterAnnotation] == p.Name || labels[v1.LabelManagedBy] == v1.ManagedBy && labels[v1.LabelInstance] == p.Name
	switch {
	case object.GetUID() == "":
		return absent
	case owner == nil && !marked, owner != nil && (owner.Kind != v1.Kind || owner.Name != p.Name):
		return foreign
	case object.GetDeletionTimestamp() != nil, owner != nil && owner.UID != p.UID:
		return leaving
	}
	return ours
}

func kindOf(object client.Object) string {
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		return untyped.GetKind()
	}
	return reflect.TypeOf(object).Elem().Name()
}

// fetch reads the object that has the name and type of like, which is left empty
// if there is none. The cache holds only labelled objects, so a miss proves nothing.
func fetch[T client.Object](ctx context.Context, p *pass, like T) (T, error) {
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	key := client.ObjectKeyFromObject(like)
	err := p.client.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		err = client.IgnoreNotFound(p.live.Get(ctx, key, object))
	} else if err == nil {
		err = unpack(object)
	}
	return object, err
}

// slot is an object as it should be, and as it is.
type slot struct {
	want, have client.Object
	standing   standing
	// supplied marks a Secret that its user made.
	supplied bool
	// news is told if the slot is written.
	news news
}

func (p *pass) note(object client.Object, state v1.ObjectState, message string) {
	kind := kindOf(object)
	if state != v1.ObjectReady || slices.Contains([]string{"StatefulSet", "Deployment", "Service", "Secret", "PersistentVolumeClaim", "Certificate"}, kind) {
		p.findings.objects = append(p.findings.objects, v1.ObjectStatus{Kind: kind, Name: object.GetName(), State: state, Message: message})
	}
}

// writable reports whether a slot may be written, and notes why if not.
func (p *pass) writable(s *slot) bool {
	switch s.standing {
	case foreign:
		p.note(s.want, v1.ObjectConflict, "it is not this cluster's, and is left alone")
		p.obstruct(health.ReasonConflict, "%s %s exists and is not this cluster's; remove it, or name the cluster otherwise", kindOf(s.want), s.want.GetName())
	case leaving:
		p.note(s.want, v1.ObjectTerminating, "")
	default:
		return true
	}
	p.comeBack(time.Now().Add(recheck))
	return false
}

// apply writes a slot if it differs, and reports whether it is now as it should be.
func (p *pass) apply(ctx context.Context, s *slot) (bool, error) {
	want, err := fieldsToApply(p.client, s.want)
	if err != nil {
		return false, err
	}
	if s.standing != absent {
		if err := p.clearAdditions(ctx, s); err != nil {
			return false, err
		}
		have, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.have)
		if have["apiVersion"], have["kind"] = want.GetAPIVersion(), want.GetKind(); err != nil || covers(have, want.Object) {
			return err == nil, err
		}
		// A stale copy must not undo a password that someone has just set.
		if _, isSecret := s.have.(*corev1.Secret); isSecret {
			want.SetResourceVersion(s.have.GetResourceVersion())
		}
	}
	err = p.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(want), client.ForceOwnership)
	if p.refused(s.want, err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("apply %s %s: %w", kindOf(s.want), s.want.GetName(), err)
	}
	if s.standing == absent {
		// Should it be deleted before a broken watch is back, no event would tell.
		p.comeBack(time.Now().Add(6 * recheck))
	}
	if s.news.Reason != "" {
		p.announce(s.news)
	}
	if untyped, ok := s.have.(*unstructured.Unstructured); ok {
		untyped.Object = want.Object
		return true, nil
	}
	return true, runtime.DefaultUnstructuredConverter.FromUnstructured(want.Object, s.have)
}

// patchIfUnchanged turns an object into next, unless it has changed since it was read.
func (p *pass) patchIfUnchanged(ctx context.Context, object, next client.Object) error {
	return p.client.Patch(ctx, next, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
}

// refused notes an error that trying again will not mend.
func (p *pass) refused(object client.Object, err error) bool {
	// The API server calls a list with a repeated key an internal error.
	if !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err) && !apierrors.IsRequestEntityTooLargeError(err) &&
		(err == nil || !strings.Contains(err.Error(), "failed to create typed patch object")) {
		return false
	}
	p.note(object, v1.ObjectRefused, shorten(err.Error(), 1000))
	p.obstruct(health.ReasonRefused, "the API server refused %s %s: %v", kindOf(object), object.GetName(), err)
	p.comeBack(time.Now().Add(6 * recheck))
	return true
}

// clearAdditions removes what an apply would leave, and would misroute clients.
func (p *pass) clearAdditions(ctx context.Context, s *slot) error {
	have, isService := s.have.(*corev1.Service)
	if !isService || s.want.(*corev1.Service).Spec.Selector != nil || have.Spec.Selector == nil {
		return nil
	}
	return p.client.Patch(ctx, have, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"selector":null}}`)))
}

func fieldsToApply(c client.Client, object client.Object) (*unstructured.Unstructured, error) {
	kind, err := c.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	// Where a slice has no endpoints, they are the leader's to write.
	if fields["endpoints"] == nil {
		delete(fields, "endpoints")
	}
	delete(fields, "status")
	want := &unstructured.Unstructured{Object: fields}
	want.SetGroupVersionKind(kind)
	// A digest of a password would let anyone who sees metadata guess at it.
	digested := maps.Clone(fields)
	if data, isSecret := fields["data"].(map[string]any); isSecret {
		digested["data"] = slices.Sorted(maps.Keys(data))
	}
	// These cannot change, and after the first write they come back with defaults.
	if spec, _ := fields["spec"].(map[string]any); spec["volumeClaimTemplates"] != nil {
		spec = maps.Clone(spec)
		delete(spec, "volumeClaimTemplates")
		digested["spec"] = spec
	}
	data, err := json.Marshal(digested)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	return want, unstructured.SetNestedField(fields, fmt.Sprintf("%x", sum[:8]), "metadata", "annotations", appliedAnnotation)
}

// covers reports whether an object has every field that is wanted. Defaults, and
// what others have added to maps and to lists of named things, make no difference.
func covers(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if !covers(have[key], value) || key == "selector" && !reflect.DeepEqual(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		for i, item := range want {
			if fields, _ := item.(map[string]any); fields["name"] != nil && fields["kind"] != "ServiceAccount" {
				if !slices.ContainsFunc(have, func(other any) bool { return covers(other, item) }) {
					return false
				}
			} else if len(have) != len(want) || !covers(have[i], item) {
				return false
			}
		}
		return true
	}
	return have == want
}
