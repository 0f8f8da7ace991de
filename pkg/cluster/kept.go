package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// keptObjects gives what outlives the resource under the deletion policy Retain.
func (p *pass) keptObjects(ctx context.Context) ([]client.Object, error) {
	found, err := p.labelled(ctx, &corev1.PersistentVolumeClaimList{}, &corev1.SecretList{}, &corev1.ConfigMapList{})
	if err != nil {
		return nil, err
	}
	names := []string{layout.Keys(p.Name), layout.Record(p.Name), layout.Members(p.Name)}
	return slices.DeleteFunc(found, func(object client.Object) bool {
		_, isClaim := object.(*corev1.PersistentVolumeClaim)
		isUsersSecret := object.GetLabels()[v1.LabelUser] != ""
		return !isClaim && !isUsersSecret && !slices.Contains(names, object.GetName())
	}), nil
}

// protectKept shields what is kept from Argo CD and Flux, whatever the state of the spec.
//
// If the spec could not be acted on, it also unties the data from the resource, since
// deleting a stalled resource is what people try next.
func (p *pass) protectKept(ctx context.Context) error {
	kept, err := p.keptObjects(ctx)
	if err != nil {
		return err
	}
	actedOn := p.findings.revision != "" && !p.specRefused
	untie := !actedOn && p.Spec.DeletionPolicy != v1.DeletionDelete
	for _, object := range kept {
		next := object.DeepCopyObject().(client.Object)
		next.SetAnnotations(build.Shielded(object.GetAnnotations()))
		if untie {
			next.SetOwnerReferences(p.otherOwners(object))
		}
		if equality.Semantic.DeepEqual(object, next) {
			continue
		}
		if err := p.patchIfUnchanged(ctx, object, next); err != nil {
			return err
		}
	}
	return nil
}
