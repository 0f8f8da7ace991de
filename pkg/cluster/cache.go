package cluster

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/store"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// packedKey holds a cached StatefulSet's pod spec, which takes a sixth of the room
// while it is encoded. No real annotation can have this name.
const packedKey = "packed pod spec"

// termKey holds the term of a cached record. No real key can have this name.
const termKey = "the record's term"

// slim makes an object smaller for the cache, which is most of the operator's memory.
func slim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	switch object := object.(type) {
	case *corev1.ConfigMap:
		if object.Name != layout.Reports(object.Labels[v1.LabelInstance]) {
			object.Data = onlyTerm(object.Data)
		}
	case *corev1.Pod:
		var volumes []corev1.Volume
		if at := slices.IndexFunc(object.Spec.Volumes, isWALClaim); at >= 0 {
			volumes = []corev1.Volume{object.Spec.Volumes[at]}
		}
		object.Spec = corev1.PodSpec{NodeName: object.Spec.NodeName, Volumes: volumes}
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

// onlyTerm keeps nothing of a ConfigMap's data but the term of a record.
func onlyTerm(data map[string]string) map[string]string {
	record, err := store.DecodeRecord([]byte(data[string(store.Record)]))
	if err != nil || record.Term == 0 {
		return nil
	}
	return map[string]string{termKey: strconv.FormatUint(uint64(record.Term), 10)}
}

// cachedTerm is zero if the ConfigMap holds no record.
func cachedTerm(holder *corev1.ConfigMap) ha.Term {
	term, _ := strconv.ParseUint(holder.Data[termKey], 10, 64)
	return ha.Term(term)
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
