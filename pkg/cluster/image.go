package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

const (
	// DefaultPostgresImage is for new clusters. It names the Debian release, because the C
	// library decides how text sorts, and the registry, because CRI-O refuses to guess one.
	DefaultPostgresImage = "docker.io/library/postgres:{version}-trixie"
	// firstPostgresImage is the default under which the first release made its volumes.
	firstPostgresImage = "postgres:{version}"
)

// defaultImage gives the image that a cluster has if its spec names none. Unless the operator
// has been given one, that is the image which it has always had.
func defaultImage(p *v1.Postgresql, given string, holder client.Object, set *appsv1.StatefulSet) string {
	if given != "" {
		return given
	}
	if kept := holder.GetAnnotations()[build.ImageAnnotation]; kept != "" {
		return kept
	}
	if holder.GetUID() != "" {
		return firstPostgresImage
	}
	// The holder may have been deleted from under a cluster that runs.
	containers := set.Spec.Template.Spec.Containers
	at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == layout.PostgresContainer })
	if at >= 0 && p.Spec.Image == "" {
		return containers[at].Image
	}
	return DefaultPostgresImage
}
