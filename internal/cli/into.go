package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// IntoOptions say what to restore into which new cluster.
type IntoOptions struct {
	Name    string
	Storage string
	Point   v1.Target
	// DryRun only prints the resource.
	DryRun bool
}

// RestoreInto makes a new cluster from a point in a storage.
func RestoreInto(
	ctx context.Context, shelf *Shelf, t *Terminal, options IntoOptions, open func() (*Kubernetes, error),
) error {
	if shelf.resource == nil {
		return refuse("--into needs a resource, or a --location like s3://BUCKET/NAMESPACE/CLUSTER; " +
			"on hosts, give the new members' files another scope and backup.source")
	}
	storage, err := shelf.index(options.Storage)
	if err != nil {
		return err
	}
	t.began = time.Now()
	_, choice, err := shelf.choose(ctx, t, storage, options.Point)
	if err != nil {
		return err
	}
	p, dropped := successor(shelf.resource, options.Name, storage, options.Point, choice.Backup)
	if shelf.run != nil {
		// They would be in the old directory, and go with that.
		p.Spec.Backup = nil
	}
	checked := p.DeepCopy()
	checked.Default()
	if err := checked.Validate().ToAggregate(); err != nil {
		return refuse("%w", err)
	}
	if len(dropped) > 0 {
		fmt.Fprintf(t.Err, "These stay with %s: spec.%s.\n", shelf.resource.Name, strings.Join(dropped, ", spec."))
	}
	if p.Spec.Backup == nil {
		fmt.Fprintf(t.Err, "%s takes no backups until you give it spec.backup.\n", p.Name)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p)
	if err != nil {
		return err
	}
	delete(fields, "status")
	manifest, err := yaml.Marshal(fields)
	switch {
	case err != nil:
		return err
	case options.DryRun:
		_, err := t.Out.Write(manifest)
		return err
	case shelf.run != nil:
		return restoreBeside(shelf, t, p, manifest)
	}
	k, err := open()
	if err != nil {
		return err
	}
	k.Name, k.namespace = p.Name, cmp.Or(p.Namespace, k.namespace)
	return k.createCluster(ctx, t, &unstructured.Unstructured{Object: fields})
}

// successor gives a resource like another, whose data comes from that one's backups. It names
// the fields that it leaves out because they would take clients or keys from the old one.
func successor(
	old *v1.Postgresql, name string, storage int, point v1.Target, backup report.Backup,
) (p *v1.Postgresql, dropped []string) {
	p = &v1.Postgresql{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: old.Namespace},
		Spec:       *old.Spec.DeepCopy(),
	}
	spec := &p.Spec
	point.Archive = backup.Archive
	location := spec.Backup.Storages[storage].Location
	spec.Source = &v1.Source{
		Backup: &v1.BackupSource{Location: location, Cluster: old.Name, Namespace: old.Namespace, Target: point},
	}
	spec.Restore = nil
	spec.Hibernate = false
	spec.Failover.Paused = false
	if isBare := spec.Version == 0; isBare {
		// Only the storage is known. Twice the data leaves room for the WAL and for growth.
		p.Namespace, spec.Backup = "", nil
		spec.Storage.Size = *resource.NewQuantity(max(2*(backup.Size>>30+1), 10)<<30, resource.BinarySI)
	}
	drop := func(field string, isSet bool) {
		if isSet {
			dropped = append(dropped, field)
		}
	}
	if spec.Version != int32(backup.Version) {
		drop("image", spec.Image != "")
		spec.Version, spec.Image = int32(backup.Version), ""
	}
	if name == old.Name {
		return p, dropped
	}
	withdraw := func(field string, s *v1.Service) {
		drop(field, len(s.Annotations) > 0 || s.Type != "" && s.Type != corev1.ServiceTypeClusterIP)
		*s = v1.Service{}
	}
	withdraw("services.primary", &spec.Services.Primary)
	withdraw("services.replicas", &spec.Services.Replicas)
	drop("services.members", spec.Services.Members != nil)
	spec.Services.Members = nil
	if spec.Pooler != nil {
		withdraw("pooler.service", &spec.Pooler.Service)
	}
	if spec.Pooler != nil && spec.Pooler.Replicas != nil {
		withdraw("pooler.replicas.service", &spec.Pooler.Replicas.Service)
	}
	drop("tls.extraNames", len(spec.TLS.ExtraNames) > 0)
	drop("tls.serverSecret", spec.TLS.ServerSecret != "")
	drop("tls.internalSecret", spec.TLS.InternalSecret != "")
	spec.TLS.ExtraNames = nil
	spec.TLS.ServerSecret, spec.TLS.InternalSecret = "", ""
	if etcd := spec.Store.Etcd; etcd != nil {
		drop("store.etcd.prefix", etcd.Prefix != "")
		etcd.Prefix = ""
	}
	for i := range spec.Users {
		drop(fmt.Sprintf("users[%d].secretNamespaces", i), len(spec.Users[i].SecretNamespaces) > 0)
		spec.Users[i].SecretNamespaces = nil
	}
	return p, dropped
}

func (k *Kubernetes) createCluster(ctx context.Context, t *Terminal, object *unstructured.Unstructured) error {
	if _, err := k.objects(postgresqlResource).Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return refuse("%w", err)
	}
	var leader string
	err := t.work(ctx, func(ctx context.Context) error {
		t.progress("made the Postgresql " + k.Name)
		return follow(ctx, k, t, func(_ *health.View, s *health.Status) (string, bool) {
			leader = s.Leader
			return gravest(s), leader != ""
		})
	})
	if err != nil {
		return err
	}
	return t.sayf("%s is restored, and %s leads.", k.Name, leader)
}

func restoreBeside(shelf *Shelf, t *Terminal, p *v1.Postgresql, manifest []byte) error {
	dir, file, err := shelf.run.Branch(p, manifest)
	if err != nil {
		return refuse("%w", err)
	}
	return emit(t, dir, func(w io.Writer) {
		fmt.Fprintf(w, "%s is prepared. This restores and runs it:\n  howdah local %s --dir %s\n",
			p.Name, quote(file), quote(dir))
	})
}
