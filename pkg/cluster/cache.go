package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// packedKey holds a cached StatefulSet's pod spec, which takes a sixth of the room
// while it is encoded. No real annotation can have this name.
const packedKey = "packed pod spec"

// slim makes an object smaller for the cache, which is most of the operator's memory.
func slim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	switch object := object.(type) {
	case *corev1.ConfigMap:
		if object.Name != layout.Reports(object.Labels[v1.LabelInstance]) {
			object.Data = nil
		}
	case *corev1.Pod:
		object.Spec = corev1.PodSpec{NodeName: object.Spec.NodeName}
	case *appsv1.StatefulSet:
		if pod := &object.Spec.Template.Spec; len(pod.Containers) > 0 {
			packed, err := pod.Marshal()
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, packedKey, string(packed))
			*pod = corev1.PodSpec{}
			return object, err
		}
	}
	return object, nil
}

// unpack undoes what slim did to a copy from the cache, for a comparison.
func unpack(object client.Object) error {
	set, ok := object.(*appsv1.StatefulSet)
	if !ok || set.Annotations[packedKey] == "" {
		return nil
	}
	defer delete(set.Annotations, packedKey)
	return set.Spec.Template.Spec.Unmarshal([]byte(set.Annotations[packedKey]))
}
