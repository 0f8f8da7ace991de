package cluster

import (
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// newResource is untyped, so that one resource that cannot be decoded does not
// spoil the list of all.
func newResource() *unstructured.Unstructured {
	resource := &unstructured.Unstructured{}
	resource.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.Kind))
	return resource
}

func newResourceList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.Kind + "List"))
	return list
}

// decode gives a resource with its metadata and status even if its spec is invalid.
// A spec that cannot even be decoded is replaced by the defaults.
func decode(resource *unstructured.Unstructured) (*v1.Postgresql, error) {
	p, specErr := decodeSpec(resource.Object["spec"])
	if specErr != nil {
		p = &v1.Postgresql{}
		p.Default()
		if isExternal(resource) {
			p.Spec.External = &v1.Server{}
		}
	}
	var rest v1.Postgresql
	fields := map[string]any{"metadata": resource.Object["metadata"], "status": resource.Object["status"]}
	restErr := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &rest)
	p.ObjectMeta, p.Status = rest.ObjectMeta, rest.Status
	if err := errors.Join(specErr, restErr); err != nil {
		return p, err
	}
	return p, p.Validate().ToAggregate()
}

// decodeSpec gives a resource that has nothing but its spec.
func decodeSpec(spec any) (*v1.Postgresql, error) {
	data, err := json.Marshal(map[string]any{"spec": spec})
	if err != nil {
		return nil, err
	}
	return v1.Decode(data)
}

func isExternal(resource *unstructured.Unstructured) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(resource.Object, "spec", "external")
	return found
}
