package cli

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// labelledResources are those whose objects the operator marks with the cluster's labels.
var labelledResources = []schema.GroupVersionResource{
	coreResource("pods"),
	endpointSliceResource,
	coreResource("services"),
	coreResource("persistentvolumeclaims"),
	appsv1.SchemeGroupVersion.WithResource("statefulsets"),
	appsv1.SchemeGroupVersion.WithResource("deployments"),
}

// collect adds the cluster's objects to the bundle of "howdah report", and nothing else of the namespace.
func (k *Kubernetes) collect(ctx context.Context, b *bundle) {
	data, err := asJSON(k.objects(postgresqlResource).Get(ctx, k.Name, metav1.GetOptions{}))
	b.addObject("postgresql.json", data, err)

	data, err = bodyOf(k.core.RESTClient().Get().AbsPath("/version").Do(ctx))
	b.addObject("version.json", data, err)

	for _, name := range []string{layout.Record(k.Name), layout.Members(k.Name), layout.Reports(k.Name)} {
		data, err := asJSON(k.objects(coreResource("configmaps")).Get(ctx, name, metav1.GetOptions{}))
		b.addObject("configmaps/"+name+".json", data, err)
	}
	for _, resource := range labelledResources {
		data, err := asJSON(k.objects(resource).List(ctx, k.ownObjects()))
		b.addObject(resource.Resource+".json", data, err)
	}
	k.collectBackups(ctx, b)
	k.collectEvents(ctx, b)
}

func (k *Kubernetes) collectBackups(ctx context.Context, b *bundle) {
	list, err := asTyped[v1.PostgresqlBackupList](k.objects(backupResource).List(ctx, metav1.ListOptions{}))
	if err == nil {
		list.Items = slices.DeleteFunc(list.Items, func(backup v1.PostgresqlBackup) bool {
			return backup.Spec.Cluster != k.Name
		})
	}
	addValue(b, "postgresqlbackups.json", list, err)
}

func (k *Kubernetes) collectEvents(ctx context.Context, b *bundle) {
	list, err := asTyped[corev1.EventList](k.objects(coreResource("events")).List(ctx, metav1.ListOptions{}))
	if err == nil {
		list.Items = slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
			return !k.owns(event.InvolvedObject, b.members)
		})
	}
	addValue(b, "events.json", list, err)
}

// owns tells whether an object is named after the cluster, or is a member's pod or claim.
func (k *Kubernetes) owns(object corev1.ObjectReference, members []string) bool {
	return object.Name == k.Name || slices.ContainsFunc(members, func(member string) bool {
		isClaim := object.Kind == "PersistentVolumeClaim" && strings.HasSuffix(object.Name, "-"+member)
		return object.Name == member || isClaim
	})
}
