package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	"github.com/howdah-pg/howdah/internal/sys/version"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// A kind is the path of an API group, and a resource in it.
type kind struct{ api, resource string }

var (
	postgresqls    = kind{"/apis/" + v1.GroupVersion.String(), "postgresqls"}
	backups        = kind{postgresqls.api, "postgresqlbackups"}
	pods           = kind{"/api/v1", "pods"}
	configMaps     = kind{"/api/v1", "configmaps"}
	secrets        = kind{"/api/v1", "secrets"}
	endpointSlices = kind{"/apis/discovery.k8s.io/v1", "endpointslices"}
)

// Kubernetes is a Postgresql resource. Everything goes through the API server, so
// that RBAC decides.
type Kubernetes struct {
	// Name is the resource's.
	Name string
	// Context is that of the kubeconfig, if the user chose one.
	Context string
	// Patience is how long the operator may take to notice a request.
	Patience time.Duration

	namespace string
	config    *rest.Config
	core      *coreclient.CoreV1Client
	timeout   time.Duration
}

// OpenKubernetes contacts nobody.
func OpenKubernetes(access clientcmd.ClientConfig) (*Kubernetes, error) {
	kube.LogToLogrus()
	config, err := access.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig; for a cluster outside Kubernetes give --dir or --agent")
	} else if err != nil {
		return nil, err
	}
	k := &Kubernetes{config: config, timeout: cmp.Or(config.Timeout, apiTimeout)}
	// A timeout of the client's would also end psql and followed logs.
	config.Timeout, config.QPS, config.UserAgent, config.WarningHandlerWithContext = 0, -1, "howdah/"+version.String(), rest.NoWarnings{}
	config.ContentType = "application/json"
	if k.namespace, _, err = access.Namespace(); err != nil {
		return nil, err
	}
	k.core, err = coreclient.NewForConfig(config)
	return k, err
}

// to begins a request for the objects of a kind in the namespace.
func (k *Kubernetes) to(method string, of kind) *rest.Request {
	return k.core.RESTClient().Verb(method).AbsPath(of.api).Namespace(k.namespace).Resource(of.resource).Timeout(k.timeout)
}

func raw(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	data, _ := result.Raw()
	return data, result.Error()
}

func fetch[T any](ctx context.Context, request *rest.Request) (*T, error) {
	data, err := raw(ctx, request)
	if err != nil {
		return nil, err
	}
	object := new(T)
	return object, json.Unmarshal(data, object)
}

// Clusters names those in the namespace.
func (k *Kubernetes) Clusters(ctx context.Context) ([]string, error) {
	return namesIn(ctx, k.to("GET", postgresqls))
}

// Namespaces names all.
func (k *Kubernetes) Namespaces(ctx context.Context) ([]string, error) {
	return namesIn(ctx, k.core.RESTClient().Get().Resource("namespaces").Timeout(k.timeout))
}

func namesIn(ctx context.Context, request *rest.Request) (names []string, err error) {
	list, err := fetch[metav1.PartialObjectMetadataList](ctx, request)
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, nil
}

// Only takes the namespace's one cluster.
func (k *Kubernetes) Only(ctx context.Context) error {
	switch names, err := k.Clusters(ctx); {
	case err != nil:
		return fmt.Errorf("no cluster was named, and they cannot be listed: %w", err)
	case len(names) == 0:
		return fmt.Errorf("there is no Postgresql in the namespace %s", k.namespace)
	case len(names) > 1:
		return fmt.Errorf("name one of the clusters in %s: %s", k.namespace, strings.Join(names, ", "))
	default:
		k.Name = names[0]
		return nil
	}
}

// resource gives the metadata and status even if the spec cannot all be read,
// since the status then says why.
func (k *Kubernetes) resource(ctx context.Context) (*v1.Postgresql, error) {
	parts, err := fetch[struct {
		v1.Postgresql
		Spec json.RawMessage `json:"spec"`
	}](ctx, k.to("GET", postgresqls).Name(k.Name))
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no Postgresql %q in the namespace %s", k.Name, k.namespace)
	} else if err != nil {
		return nil, err
	}
	p := &parts.Postgresql
	_ = json.Unmarshal(parts.Spec, &p.Spec)
	p.Default()
	return p, nil
}

func (k *Kubernetes) selector() string {
	return v1.LabelInstance + "=" + k.Name + "," + v1.LabelManagedBy + "=" + v1.ManagedBy
}

func (k *Kubernetes) observe(ctx context.Context) (*health.View, error) {
	p, err := k.resource(ctx)
	if err != nil {
		return nil, err
	}
	view := &health.View{Name: k.Name, Namespace: k.namespace, Target: k.Name + " -n " + k.namespace, Time: time.Now(), Resource: p, Silent: map[string]string{}}
	if k.Context != "" {
		view.Target += " --context " + quote(k.Context)
	}
	if p.Spec.External != nil {
		return view, nil
	}
	if list, err := fetch[corev1.PodList](ctx, k.to("GET", pods).Param("labelSelector", k.selector())); err == nil {
		view.Pods = map[string]*corev1.Pod{}
		for i, pod := range list.Items {
			if component := pod.Labels[v1.LabelComponent]; component == layout.PostgresComponent || pod.Name == p.ArbiterName() {
				view.Pods[pod.Name] = &list.Items[i]
			}
		}
	}
	k.askAgents(ctx, view)
	if slice, err := fetch[metav1.PartialObjectMetadata](ctx, k.to("GET", endpointSlices).Name(k.Name)); err == nil {
		term, _ := strconv.ParseUint(slice.Annotations[layout.TermAnnotation], 10, 64)
		view.Published = new(ha.Term(term))
	}
	if len(view.Agents) == 0 && p.Spec.Store.Etcd == nil {
		var record ha.Record
		if readStored(ctx, k, store.Record, &record) == nil && record.Format == ha.RecordFormat {
			view.Record = &record
		}
	}
	return view, ctx.Err()
}

func (k *Kubernetes) askAgents(ctx context.Context, view *health.View) {
	names := slices.DeleteFunc(view.Names(), func(name string) bool {
		return view.Pods != nil && (view.Pods[name] == nil || view.Pods[name].Status.PodIP == "")
	})
	var failures map[string]error
	view.Agents, failures = survey(ctx, names, func(peer report.Peer) string { return peer.Name }, nil,
		func(ctx context.Context, name string) ([]byte, error) { return k.get(ctx, name, "/status") })
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		why := "no agent answers through the API server (" + failures[name].Error() + ")"
		if view.Silent[name] = failures[name].Error(); apierrors.IsForbidden(failures[name]) {
			why = "you may not get pods/proxy"
		}
		if len(view.Agents) == 0 {
			view.Notes = []string{"This rests on the resource's status, because " + why + ". Lag is rounded, and it is out of date if the operator is down."}
		}
	}
}

func (k *Kubernetes) get(ctx context.Context, member, path string) ([]byte, error) {
	return raw(ctx, k.to("GET", pods).Name(member+":"+strconv.Itoa(layout.AgentPort)).SubResource("proxy").Suffix(path).Timeout(agentTimeout).MaxRetries(0))
}

// readStored leaves into as it is if there is no such document.
func readStored[T any](ctx context.Context, k *Kubernetes, key store.Key, into *T) error {
	holder, err := fetch[corev1.ConfigMap](ctx, k.to("GET", configMaps).Name(layout.Record(k.Name)))
	if err != nil || holder.Data[string(key)] == "" {
		return err
	}
	return json.Unmarshal([]byte(holder.Data[string(key)]), into)
}

// history prefers the ConfigMap, which needs no member to be up.
func (k *Kubernetes) history(ctx context.Context, view *health.View) (all []report.Election, err error) {
	if view.Resource.Spec.Store.Etcd == nil {
		if err = readStored(ctx, k, store.History, &all); err == nil || len(view.Agents) == 0 {
			return all, err
		}
	}
	return askHistory(ctx, k, view)
}

func (k *Kubernetes) collect(ctx context.Context, b *bundle) {
	add := func(file string, request *rest.Request) {
		data, err := raw(ctx, request)
		b.addObject(file+".json", data, err)
	}
	add("postgresql", k.to("GET", postgresqls).Name(k.Name))
	add("version", k.core.RESTClient().Get().AbsPath("/version").Timeout(k.timeout))
	for _, name := range []string{layout.Record(k.Name), layout.Members(k.Name), layout.Reports(k.Name)} {
		add("configmaps/"+name, k.to("GET", configMaps).Name(name))
	}
	for _, of := range []kind{pods, endpointSlices, {"/api/v1", "services"}, {"/api/v1", "persistentvolumeclaims"}, {"/apis/apps/v1", "statefulsets"}, {"/apis/apps/v1", "deployments"}} {
		add(of.resource, k.to("GET", of).Param("labelSelector", k.selector()))
	}
	// The rest of the namespace is none of the report's business.
	list, err := fetch[v1.PostgresqlBackupList](ctx, k.to("GET", backups))
	if err == nil {
		list.Items = slices.DeleteFunc(list.Items, func(backup v1.PostgresqlBackup) bool { return backup.Spec.Cluster != k.Name })
	}
	addValue(b, "postgresqlbackups.json", list, err)
	events, err := fetch[corev1.EventList](ctx, k.to("GET", kind{"/api/v1", "events"}))
	if err == nil {
		events.Items = slices.DeleteFunc(events.Items, func(event corev1.Event) bool {
			name := event.InvolvedObject.Name
			return name != k.Name && !slices.ContainsFunc(b.members, func(member string) bool {
				return name == member || event.InvolvedObject.Kind == "PersistentVolumeClaim" && strings.HasSuffix(name, "-"+member)
			})
		})
	}
	addValue(b, "events.json", events, err)
}
