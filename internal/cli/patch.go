package cli

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// A mergePatch is a JSON merge patch of a Postgresql. A field that is left out stays as
// it is, and one that is null is removed.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Version int32 `json:"version,omitempty"`
		// Image and Method are left out if they are nil, and are null if they point to nil.
		Image   **string `json:"image,omitempty"`
		Upgrade struct {
			Method **string `json:"method,omitempty"`
		} `json:"upgrade,omitzero"`
		Failover struct {
			Paused *bool `json:"paused,omitempty"`
		} `json:"failover,omitzero"`
		Durability struct {
			// Mode is left out if it is nil, and is null if it points to nil.
			Mode **string `json:"mode,omitempty"`
		} `json:"durability,omitzero"`
		Source struct {
			// Standby is left out if it is nil, and is null if it points to nil.
			Standby **bool `json:"standby,omitempty"`
		} `json:"source,omitzero"`
		// Restore is left out if it is nil, and is null if it points to nil.
		Restore **restoreFields `json:"restore,omitempty"`
	} `json:"spec,omitzero"`
}

// restoreFields is a v1.Restore whose empty fields are null, so that nothing of an earlier
// restore survives the merge.
type restoreFields struct {
	Sequence int64   `json:"sequence"`
	Storage  *string `json:"storage"`
	Target   struct {
		Time         *string `json:"time"`
		LSN          *string `json:"lsn"`
		RestorePoint *string `json:"restorePoint"`
		Archive      *string `json:"archive"`
	} `json:"target"`
}

// annotationPatch sets an annotation, or removes it if value is nil.
func annotationPatch(name string, value *string) mergePatch {
	var patch mergePatch
	patch.Metadata.Annotations = map[string]*string{name: value}
	return patch
}

// checkPatch sets the annotations that ask for the check of an upgrade, and removes one that is empty.
func checkPatch(request, image string) mergePatch {
	patch := annotationPatch(v1.AnnotationCheckUpgrade, nullIfEmpty(request))
	patch.Metadata.Annotations[v1.AnnotationCheckImage] = nullIfEmpty(image)
	return patch
}

// upgradePatch sets spec.version, and sets or removes spec.image and spec.upgrade.method.
func upgradePatch(to v1.Release, method v1.UpgradeMethod) mergePatch {
	var patch mergePatch
	patch.Spec.Version = to.Version
	patch.Spec.Image = new(nullIfEmpty(to.Image))
	patch.Spec.Upgrade.Method = new(nullIfEmpty(string(method)))
	return patch
}

// pausePatch sets spec.failover.paused.
func pausePatch(paused bool) mergePatch {
	var patch mergePatch
	patch.Spec.Failover.Paused = &paused
	return patch
}

// modePatch sets spec.durability.mode, or removes it if mode is empty.
func modePatch(mode v1.DurabilityMode) mergePatch {
	var patch mergePatch
	patch.Spec.Durability.Mode = new(nullIfEmpty(string(mode)))
	return patch
}

// standbyPatch sets spec.source.standby, or removes it.
func standbyPatch(standby bool) mergePatch {
	var value *bool
	if standby {
		value = &standby
	}
	var patch mergePatch
	patch.Spec.Source.Standby = &value
	return patch
}

// restorePatch replaces the whole of spec.restore, or removes it if restore is nil.
func restorePatch(restore *v1.Restore) mergePatch {
	var fields *restoreFields
	if restore != nil {
		fields = &restoreFields{Sequence: restore.Sequence, Storage: nullIfEmpty(restore.Storage)}
		fields.Target.Time = nullIfEmpty(restore.Target.Time)
		fields.Target.LSN = nullIfEmpty(restore.Target.LSN)
		fields.Target.RestorePoint = nullIfEmpty(restore.Target.RestorePoint)
		fields.Target.Archive = nullIfEmpty(restore.Target.Archive)
	}
	var patch mergePatch
	patch.Spec.Restore = &fields
	return patch
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// patch changes the resource. It fails with a conflict if that has changed since p was read.
func (k *Kubernetes) patch(ctx context.Context, p *v1.Postgresql, patch mergePatch) error {
	patch.Metadata.ResourceVersion = p.ResourceVersion
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: "howdah-cli"}
	_, err = k.objects(postgresqlResource).Patch(ctx, k.Name, types.MergePatchType, data, options)
	return err
}
