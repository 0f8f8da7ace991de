package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// reference is an object of the user's that a spec names.
type reference struct{ kind, name string }

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
	// byReference indexes resources by the objects that they name.
	byReference = "reference"
)

func (r reference) String() string { return r.kind + " " + r.name }

func sourceOf(s v1.ValueSource) (from reference, key string) {
	if s.SecretKeyRef != nil {
		return reference{kindSecret, s.SecretKeyRef.Name}, s.SecretKeyRef.Key
	}
	from = reference{kindConfigMap, cmp.Or(s.ConfigMapKeyRef, &v1.KeyReference{}).Name}
	return from, cmp.Or(s.ConfigMapKeyRef, &v1.KeyReference{}).Key
}

func referencesOf(p *v1.Postgresql) (all []reference) {
	etcd := cmp.Or(p.Spec.Store.Etcd, &v1.Etcd{})
	names := []string{etcd.CredentialsSecret, etcd.TLSSecret, p.Spec.TLS.ServerSecret, p.Spec.TLS.InternalSecret}
	if p.Spec.TLS.Issuer != nil {
		names = append(names, layout.Issued(p.Name))
	}
	for _, user := range compile.Logins(p) {
		if user.PasswordSecret != nil {
			names = append(names, user.PasswordSecret.Name)
		}
	}
	var sources []*v1.ValueSource
	for _, location := range locationsOf(p) {
		s3 := cmp.Or(location.S3, &v1.S3{})
		names, sources = append(names, s3.CredentialsSecret, cmp.Or(location.EncryptionSecret, &v1.KeyReference{}).Name), append(sources, s3.CA)
	}
	for _, name := range names {
		all = append(all, reference{kindSecret, name})
	}
	if e := cmp.Or(p.Spec.External, sourceServer(p)); e != nil {
		sources = append(sources, &e.Username, &e.Password, e.CA)
	}
	for _, s := range sources {
		from, _ := sourceOf(*cmp.Or(s, &v1.ValueSource{}))
		all = append(all, from)
	}
	return slices.DeleteFunc(all, func(r reference) bool { return r.name == "" })
}

func locationsOf(p *v1.Postgresql) (all []v1.Location) {
	for _, storage := range cmp.Or(p.Spec.Backup, &v1.Backup{}).Storages {
		all = append(all, storage.Location)
	}
	if source := p.Spec.Source; source != nil && source.Backup != nil {
		all = append(all, source.Backup.Location)
	}
	return all
}

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

// watchReferences sees other people's Secrets and ConfigMaps change. It keeps only
// their names and versions, so that their number and size cost next to nothing.
func (r *reconciler) watchReferences(ctx context.Context, m manager.Manager, b *builder.Builder, namespaces map[string]cache.Config) error {
	notOurs, err := labels.Parse(v1.LabelManagedBy + "!=" + v1.ManagedBy)
	if err != nil {
		return err
	}
	others, err := cache.New(m.GetConfig(), cache.Options{
		HTTPClient: m.GetHTTPClient(), Mapper: m.GetRESTMapper(), DefaultNamespaces: namespaces, DefaultLabelSelector: notOurs,
		DefaultTransform: func(object any) (any, error) {
			if full, ok := object.(*metav1.PartialObjectMetadata); ok {
				full.ObjectMeta = metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion}
			}
			return object, nil
		},
	})
	if err != nil {
		return err
	}
	r.others, r.read = others, lru.New(10000)
	referrers := func(kind string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.Kind + "List"))
			_ = r.client.List(ctx, list, client.InNamespace(object.GetNamespace()), client.MatchingFields{byReference: reference{kind, object.GetName()}.String()})
			for i := range list.Items {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
			}
			return requests
		})
	}
	for _, kind := range []string{kindSecret, kindConfigMap} {
		b.WatchesRawSource(source.Kind[client.Object](others, metadataOf(kind), referrers(kind)))
	}
	// One cluster's Secret may be another's input.
	b.Watches(&corev1.Secret{}, referrers(kindSecret))
	if err := m.Add(others); err != nil {
		return err
	}
	return m.GetFieldIndexer().IndexField(ctx, newResource(), byReference, func(object client.Object) (keys []string) {
		p, _ := decode(object.(*unstructured.Unstructured))
		for _, r := range referencesOf(p) {
			keys = append(keys, r.String())
		}
		return keys
	})
}

// version is an object's data, as last read.
type readVersion struct {
	resourceVersion string
	data            map[string][]byte
}

// referenced gives an object's data, or nil if there is none. It asks the API
// server only when the object has changed.
func (p *pass) referenced(ctx context.Context, r reference) (map[string][]byte, error) {
	key, seen := client.ObjectKey{Namespace: p.Namespace, Name: r.name}, metadataOf(r.kind)
	var secret corev1.Secret
	err := p.others.Get(ctx, key, seen)
	if apierrors.IsNotFound(err) && r.kind == kindSecret {
		err = p.client.Get(ctx, key, &secret)
	}
	if err != nil || secret.UID != "" {
		return secret.Data, client.IgnoreNotFound(err)
	}
	slot := p.Namespace + " " + r.String()
	if last, ok := p.read.Get(slot); ok && last.(readVersion).resourceVersion == seen.ResourceVersion {
		return last.(readVersion).data, nil
	}
	var read readVersion
	if r.kind == kindSecret {
		err = p.live.Get(ctx, key, &secret)
		read = readVersion{secret.ResourceVersion, secret.Data}
	} else {
		var config corev1.ConfigMap
		err = p.live.Get(ctx, key, &config)
		read = readVersion{config.ResourceVersion, map[string][]byte{}}
		maps.Copy(read.data, config.BinaryData)
		for name, value := range config.Data {
			read.data[name] = []byte(value)
		}
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	p.read.Add(slot, read)
	return read.data, nil
}

// need gives an object's data if it is there and fit, and otherwise has status
// say what field waits for.
func (p *pass) need(ctx context.Context, field string, r reference, fit func(map[string][]byte) error) (map[string][]byte, bool) {
	data, err := p.referenced(ctx, r)
	switch {
	case err != nil:
		p.obstruct(health.ReasonWaitingForSecret, "%s: %s could not be read: %v", field, r, err)
		p.comeBack(time.Now().Add(recheck))
	case data == nil:
		p.obstruct(health.ReasonWaitingForSecret, "%s: waiting for %s", field, r)
	default:
		if err = fit(data); err == nil {
			return data, true
		}
		p.obstruct(health.ReasonInvalidSecret, "%s: %s: %v", field, r, err)
	}
	return nil, false
}

// needKey gives the text under one key, or nothing.
func (p *pass) needKey(ctx context.Context, field string, from reference, key string) string {
	data, _ := p.need(ctx, field, from, hasKeys(key))
	return compile.Password(data[key])
}

func hasKeys(keys ...string) func(map[string][]byte) error {
	return func(data map[string][]byte) error {
		for _, key := range keys {
			if text := compile.Password(data[key]); text == "" || strings.ContainsRune(text, 0) {
				return fmt.Errorf("it needs the key %s, with text in it", key)
			}
		}
		return nil
	}
}
