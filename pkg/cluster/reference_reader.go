package cluster

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// referenceReader reads the Secrets and ConfigMaps that specs name. It asks the API server
// only for one that has changed.
type referenceReader struct {
	// own has Howdah's Secrets in full. One cluster's Secret may be another's input.
	own client.Reader
	// others has only the names and versions of everyone else's Secrets and ConfigMaps,
	// so that their number and size cost next to nothing.
	others cache.Cache
	live   client.Reader
	// known holds the snapshot that was last read under each snapshotKey.
	known *lru.Cache
}

type snapshotKey struct {
	namespace string
	reference
}

// snapshot is an object's data at one version.
type snapshot struct {
	resourceVersion string
	data            map[string][]byte
}

func newReferenceReader(m manager.Manager, namespaces map[string]cache.Config) (*referenceReader, error) {
	notOurs, err := labels.Parse(v1.LabelManagedBy + "!=" + v1.ManagedBy)
	if err != nil {
		return nil, err
	}
	others, err := cache.New(m.GetConfig(), cache.Options{
		HTTPClient:           m.GetHTTPClient(),
		Mapper:               m.GetRESTMapper(),
		DefaultNamespaces:    namespaces,
		DefaultLabelSelector: notOurs,
		DefaultTransform:     keepNameAndVersion,
	})
	if err != nil {
		return nil, err
	}
	if err := m.Add(others); err != nil {
		return nil, err
	}
	return &referenceReader{own: m.GetClient(), others: others, live: m.GetAPIReader(), known: lru.New(lruSize)}, nil
}

func keepNameAndVersion(object any) (any, error) {
	if full, ok := object.(*metav1.PartialObjectMetadata); ok {
		full.ObjectMeta = metav1.ObjectMeta{
			Namespace:       full.Namespace,
			Name:            full.Name,
			ResourceVersion: full.ResourceVersion,
		}
	}
	return object, nil
}

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

// readAll keeps each failure with its object, since the rest of the spec can still be acted on.
func (r *referenceReader) readAll(ctx context.Context, p *v1.Postgresql) references {
	all := references{}
	for _, wanted := range referencesOf(p) {
		data, err := r.read(ctx, p.Namespace, wanted)
		all[wanted] = contents{data: data, err: client.IgnoreNotFound(err)}
	}
	return all
}

func (r *referenceReader) read(ctx context.Context, namespace string, wanted reference) (map[string][]byte, error) {
	name := client.ObjectKey{Namespace: namespace, Name: wanted.name}
	seen := metadataOf(wanted.kind)
	err := r.others.Get(ctx, name, seen)
	if apierrors.IsNotFound(err) && wanted.kind == kindSecret {
		own, err := readSnapshot(ctx, r.own, kindSecret, name)
		return own.data, err
	}
	if err != nil {
		return nil, err
	}

	key := snapshotKey{namespace, wanted}
	if last, ok := r.known.Get(key); ok && last.(snapshot).resourceVersion == seen.ResourceVersion {
		return last.(snapshot).data, nil
	}
	latest, err := readSnapshot(ctx, r.live, wanted.kind, name)
	if err != nil {
		return nil, err
	}
	r.known.Add(key, latest)
	return latest.data, nil
}

func readSnapshot(ctx context.Context, from client.Reader, kind string, name client.ObjectKey) (snapshot, error) {
	if kind == kindSecret {
		var secret corev1.Secret
		err := from.Get(ctx, name, &secret)
		return snapshot{secret.ResourceVersion, secret.Data}, err
	}
	var config corev1.ConfigMap
	if err := from.Get(ctx, name, &config); err != nil {
		return snapshot{}, err
	}
	data := map[string][]byte{}
	maps.Copy(data, config.BinaryData)
	for key, value := range config.Data {
		data[key] = []byte(value)
	}
	return snapshot{config.ResourceVersion, data}, nil
}
