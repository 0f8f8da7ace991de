package cli

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestWritesToTheAPIServer(t *testing.T) {
	k, ctx := unattended(t)(""), t.Context()
	read := func(t *testing.T) *v1.Postgresql {
		p, err := k.resource(ctx)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	apply := func(t *testing.T, patch mergePatch) *v1.Postgresql {
		if err := k.patch(ctx, read(t), patch); err != nil {
			t.Fatal(err)
		}
		return read(t)
	}

	t.Run("a patch changes only its field", func(t *testing.T) {
		p := apply(t, pausePatch(true))
		if !p.Spec.Failover.Paused || p.Spec.Restore == nil {
			t.Errorf("paused is %v, and restore is %v", p.Spec.Failover.Paused, p.Spec.Restore)
		}
		p = apply(t, annotationPatch(v1.AnnotationSwitchover, nil))
		if _, present := p.Annotations[v1.AnnotationSwitchover]; present || len(p.Annotations) != 2 {
			t.Errorf("the annotations are %v", p.Annotations)
		}
	})

	t.Run("a restore keeps nothing of the last", func(t *testing.T) {
		want := v1.Restore{Sequence: 5, Target: v1.Target{RestorePoint: "before"}}
		if got := apply(t, restorePatch(&want)).Spec.Restore; got == nil || *got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		if got := apply(t, restorePatch(nil)).Spec.Restore; got != nil {
			t.Errorf("got %v, want none", got)
		}
	})

	t.Run("a patch of a stale resource is a conflict", func(t *testing.T) {
		stale := read(t)
		apply(t, annotationPatch(v1.AnnotationRestart, new("all/1")))
		if err := k.patch(ctx, stale, pausePatch(false)); !apierrors.IsConflict(err) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a backup is made and deleted", func(t *testing.T) {
		backup, err := k.createBackup(ctx, v1.PostgresqlBackupSpec{Cluster: "shop", Storage: "main"})
		if err != nil || backup.Kind != "PostgresqlBackup" || backup.Spec.Storage != "main" {
			t.Fatalf("got %v and %v", backup, err)
		}
		if err := k.deleteBackup(ctx, backup.Name); err != nil {
			t.Fatal(err)
		}
		if _, err := k.getBackup(ctx, backup.Name); !apierrors.IsNotFound(err) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a Secret's metadata is read", func(t *testing.T) {
		secret, err := k.secretMetadata(ctx, "shop.app")
		if err != nil || secret.Labels[v1.LabelInstance] != "shop" {
			t.Errorf("got %v and %v", secret, err)
		}
	})
}
