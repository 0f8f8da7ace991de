package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// appliedAnnotation digests what was last applied. It shows that a field has
// been taken out of the spec, which a comparison with the object cannot.
const appliedAnnotation = "howdah.dev/applied"

// apply writes an object if it differs, and sets m.applied if it is then as it should be.
// One that is blocked or refused is no error: status says why it was not written.
func (p *pass) apply(ctx context.Context, m *managed) error {
	if !m.writable() {
		p.noteBlocked(m)
		return nil
	}
	want, err := fieldsToApply(p.client, m.want)
	if err != nil {
		return err
	}
	if m.ownership == ours {
		if err := p.clearAdditions(ctx, m); err != nil {
			return err
		}
		m.applied, err = hasFields(m.have, want)
		if err != nil || m.applied {
			return err
		}
		// A stale copy must not undo a password that someone has just set.
		if _, isSecret := m.have.(*corev1.Secret); isSecret {
			want.SetResourceVersion(m.have.GetResourceVersion())
		}
	}

	err = p.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(want), client.ForceOwnership)
	if isRefusal(err) || apierrors.IsInternalError(err) && breaksSchema(want) {
		p.noteRefusal(m.want, err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", kindOf(m.want), m.want.GetName(), err)
	}
	m.applied = true
	if m.ownership == absent {
		// Should it be deleted before a broken watch is back, no event would tell.
		p.comeBackIn(slowRecheck)
	}
	if m.news.Found() {
		p.announce(m.news)
	}
	if untyped, ok := m.have.(*unstructured.Unstructured); ok {
		untyped.Object = want.Object
		return nil
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(want.Object, m.have)
}

// breaksSchema reports whether an object of one of Kubernetes' own kinds cannot be applied, as
// when a list repeats a key. The API server calls that an internal error, like its own troubles.
func breaksSchema(object *unstructured.Unstructured) bool {
	if !scheme.Scheme.Recognizes(object.GroupVersionKind()) {
		return false
	}
	_, err := applyconfigurations.NewTypeConverter(scheme.Scheme).ObjectToTyped(object)
	return err != nil
}

// patchIfUnchanged turns an object into next, unless it has changed since it was read.
func (p *pass) patchIfUnchanged(ctx context.Context, object, next client.Object) error {
	return p.client.Patch(ctx, next, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
}

// deleteExactly deletes an object, and never another that has taken its name since it was read.
func (r *reconciler) deleteExactly(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	options = append(options, client.Preconditions{UID: new(object.GetUID())})
	return client.IgnoreNotFound(r.client.Delete(ctx, object, options...))
}

// clearAdditions removes a selector that someone has given to a Service which is to have
// none. An apply would leave it there, and it would misroute clients.
func (p *pass) clearAdditions(ctx context.Context, m *managed) error {
	have, isService := m.have.(*corev1.Service)
	if !isService || m.want.(*corev1.Service).Spec.Selector != nil || have.Spec.Selector == nil {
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
	digest, err := digestOfFields(fields)
	if err != nil {
		return nil, err
	}
	return want, unstructured.SetNestedField(fields, digest, "metadata", "annotations", appliedAnnotation)
}

// digestOfFields gives the value of appliedAnnotation.
func digestOfFields(fields map[string]any) (string, error) {
	digested := maps.Clone(fields)
	// A digest of a password would let anyone who sees metadata guess at it.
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
		return "", err
	}
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8]), nil
}

// hasFields reports whether applying want would leave an object as it is.
func hasFields(object client.Object, want *unstructured.Unstructured) (bool, error) {
	have, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return false, err
	}
	// A typed object comes from the client without these.
	have["apiVersion"], have["kind"] = want.GetAPIVersion(), want.GetKind()
	return covers(have, want.Object), nil
}

// covers reports whether a value has every field that is wanted. Defaults, and
// what others have added to maps and to lists of named things, make no difference.
func covers(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := have.(map[string]any)
		return coversMap(have, want)
	case []any:
		have, _ := have.([]any)
		return coversList(have, want)
	}
	return have == want
}

func coversMap(have, want map[string]any) bool {
	for key, value := range want {
		if !covers(have[key], value) {
			return false
		}
		// An addition to a selector changes what it selects.
		if key == "selector" && !reflect.DeepEqual(have[key], value) {
			return false
		}
	}
	return true
}

func coversList(have, want []any) bool {
	for i, item := range want {
		if isMergedByName(item) {
			coversItem := func(other any) bool { return covers(other, item) }
			if !slices.ContainsFunc(have, coversItem) {
				return false
			}
		} else if len(have) != len(want) || !covers(have[i], item) {
			return false
		}
	}
	return true
}

// isMergedByName reports whether others may add to the list that an item is in. The subjects
// of a RoleBinding have names too, but one that is added there gains the cluster's rights.
func isMergedByName(item any) bool {
	fields, _ := item.(map[string]any)
	return fields["name"] != nil && fields["kind"] != "ServiceAccount"
}
