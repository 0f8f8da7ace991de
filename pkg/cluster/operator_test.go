package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestOperator(t *testing.T) {
	t.Parallel()
	runBenches(t, map[string]func(*bench){
		"edits are put back and additions stay":        editsArePutBack,
		"a second pass finds nothing to write":         secondPassWritesNothing,
		"another's object is never changed":            conflictsAreNamed,
		"it can die between any two writes":            survivesDeathAtEveryWrite,
		"random edits converge and reverts undo them":  randomEditsConverge,
		"bad resources are refused in the same words":  badResourcesAreRefused,
		"what cannot be changed is refused":            immutableFieldsAreRefused,
		"a stalled resource still lets go of its data": stalledResourceRetains,
		"claims grow, or status says why they did not": claimsGrow,
		"an image that admission rewrote is no change": rewrittenImagesStay,
		"a cluster that found backups takes a source":  aClusterThatFoundBackupsTakesAnySource,
		"a standby cluster keeps its source":           aStandbyClusterKeepsItsSourceUntilItIsPromoted,
		"a source must have made kept volumes":         aSourceMustHaveMadeKeptVolumes,
		"a cluster of the first release is left as is": aClusterOfTheFirstReleaseIsLeftAsItIs,
		"a pod on an old kubelet is left alone":        aPodOnAnOldKubeletIsLeftAlone,
		"pods on an old Kubernetes are left alone":     podsOnAnOldKubernetesAreLeftAlone,
		"a cluster keeps its image":                    aClusterKeepsItsImage,
		"what is kept is shielded from GitOps":         whatIsKeptIsShielded,
		"an address goes with its pod":                 anAddressGoesWithItsPod,
		"a copy gets its own internal CA":              aCopyGetsItsOwnInternalCA,
		"a copy leaves its original's server alone":    aCopyLeavesItsOriginalsServerAlone,
		"a list that repeats a key is refused":         aRepeatedKeyIsRefused,
	})
}

func editsArePutBack(b *bench) {
	b.create(resourceOf("shop", "users: [{name: app}], resources: {limits: {memory: 1024Mi}}"))
	b.start()
	b.awaitSeen()
	b.patch(&appsv1.StatefulSet{}, "shop", `{"spec": {"template": {"spec": {"containers": [
		{"name": "mesh", "image": "proxy"}, {"name": "postgres", "image": "wrong"}]}}}}`)
	b.patch(&corev1.Service{}, "shop",
		`{"metadata": {"annotations": {"cloud/id": "7"}, "labels": null}, "spec": {"selector": {"a": "b"}}}`)
	b.patch(&rbacv1.Role{}, "shop", `{"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]}`)
	wait.For(b.t, "the edits to be undone", func() error {
		var set appsv1.StatefulSet
		b.must(b.get("shop", &set))
		var images []string
		for _, container := range set.Spec.Template.Spec.Containers {
			images = append(images, container.Image)
		}
		slices.Sort(images)
		if !slices.Equal(images, []string{"docker.io/library/postgres:18-trixie", "proxy"}) {
			return fmt.Errorf("the images are %v", images)
		}
		var service corev1.Service
		b.must(b.get("shop", &service))
		if service.Annotations["cloud/id"] != "7" || service.Spec.Selector != nil || len(service.Labels) != 2 {
			return fmt.Errorf("the Service is %v", service)
		}
		var role rbacv1.Role
		b.must(b.get("shop", &role))
		if len(role.Rules) != 6 {
			return fmt.Errorf("the rules are %v", role.Rules)
		}
		return nil
	})

	b.awaitQuiet()
	b.stop()
	before := b.writes.Load()
	b.start()
	wait.Throughout(b.t, 2*time.Second, "no write after a restart", func() error {
		if b.writes.Load() != before {
			return errors.New("there was one")
		}
		return nil
	})
}

func aRepeatedKeyIsRefused(b *bench) {
	b.create(resourceOf("shop", "pod: {env: [{name: A, value: a}, {name: A, value: b}]}"))
	b.start()
	b.awaitStalled("shop", "the API server refused StatefulSet shop")
}

func secondPassWritesNothing(b *bench) {
	b.create(resourceOf("shop", "users: [{name: app}], networkPolicy: {}, arbiter: {}, pooler: {replicas: {}}"))
	b.start()
	b.awaitSeen()
	b.awaitQuiet()
	for path, count := range b.applied.Range {
		if count := count.(*atomic.Int64).Load(); count != 1 {
			b.t.Errorf("%s was applied %d times", path, count)
		}
	}
}

func conflictsAreNamed(b *bench) {
	b.create("{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{port: 80}]}}")
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitStalled("shop", "Service shop exists")
	if shape := b.shape(); len(shape) != 1 || shape["Service/shop"] != "" || b.writes.Load() > 2 {
		b.t.Errorf("%d writes left %v", b.writes.Load(), shape)
	}
	wait.For(b.t, "a warning", func() error {
		var events corev1.EventList
		b.must(b.Client.List(
			b.t.Context(),
			&events,
			client.InNamespace(b.namespace),
			client.MatchingFields{"reason": "Conflict", "type": "Warning"},
		))
		if len(events.Items) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	b.must(b.Client.Delete(b.t.Context(), b.object("{apiVersion: v1, kind: Service, metadata: {name: shop}}")))
	b.awaitSeen()
	b.create(labelledObject("networking.k8s.io/v1", "NetworkPolicy", "shop", ownLabels))
	b.awaitStalled("shop", "NetworkPolicy shop")
	b.create(labelledObject("rbac.authorization.k8s.io/v1", "Role", "shop-pooler", ownLabels))
	b.create(labelledObject("v1", "Secret", "copy", ownLabels+", howdah.dev/user: postgres"))
	b.awaitStalled("shop", "Secret copy")
	b.must(b.get("shop-pooler", &rbacv1.Role{}))
}

// passwordsAgree fails the test unless the agents are given what the Secrets hold.
func (b *bench) passwordsAgree() {
	for _, role := range b.desiredState().Users.Roles {
		var secret corev1.Secret
		b.must(b.get("shop."+role.Name, &secret))
		if !pgtext.VerifierMatches(role.Verifier, string(secret.Data["password"])) {
			b.t.Errorf("the verifier of %s is not of its Secret's password", role.Name)
		}
	}
}

func survivesDeathAtEveryWrite(b *bench) {
	const spec = "users: [{name: app}], networkPolicy: {}"
	b.create(resourceOf("shop", spec))
	for done := false; !done; {
		b.allowed.Store(1)
		b.start()
		wait.For(b.t, "a write, and then another or the end", func() error {
			resource := newResource()
			b.must(b.get("shop", resource))
			p, _ := decode(resource)
			done = p.Status.Phase != ""
			if !done && b.allowed.Load() >= 0 {
				return errors.New("neither")
			}
			return nil
		})
		b.stop()
	}
	b.passwordsAgree()

	undisturbed := newBench(b.t, b.Server)
	undisturbed.create(resourceOf("shop", spec))
	undisturbed.start()
	undisturbed.awaitSeen()
	got, want := slices.Sorted(maps.Keys(b.shape())), slices.Sorted(maps.Keys(undisturbed.shape()))
	if !slices.Equal(got, want) || b.writes.Load() < int64(len(want)) {
		b.t.Errorf("got %v, want %v", got, want)
	}
}

var edits = [][]string{
	{"instances: 1", "instances: 5"},
	{"hibernate: true"},
	{"image: other"},
	{"parameters: {work_mem: 8MB, jit: off}", "parameters: {port: 1}"},
	{"hba: [host all all 10.0.0.0/8 reject]"},
	{"durability: {mode: async}", "durability: {mode: strict}"},
	{"resources: {limits: {cpu: 500m, memory: 2G}}"},
	{"networkPolicy: {}", "networkPolicy: {clients: [{podSelector: {}}], monitoring: [{namespaceSelector: {}}]}"},
	{"disruptionBudget: {disabled: true}", "disruptionBudget: {maxUnavailable: 0}"},
	{"deletionPolicy: Delete"},
	{
		"pooler: {}",
		"pooler: {instances: 1, parameters: {default_pool_size: 5, log_stats: on}, " +
			"replicas: {mode: session, pod: {nodeSelector: {a: b}}}}",
	},
	{"arbiter: {}", "arbiter: {resources: {limits: {memory: 64Mi}}, pod: {affinity: {podAntiAffinity: {}}}}"},
	{
		"services: {members: {type: NodePort}}",
		"services: {primary: {type: LoadBalancer, allowedSourceRanges: [10.0.0.0/8], annotations: {a: b}}}",
	},
	{
		"pod: {sidecars: [{name: exporter, image: e, ports: [{containerPort: 9187}], " +
			"readinessProbe: {tcpSocket: {port: 9187}}}], env: [{name: PGUSER, value: b}]}",
		"pod: {tolerations: [{operator: Exists}], nodeSelector: {a: b}, priorityClassName: high, " +
			"imagePullSecrets: [{name: x}], annotations: {a: b}}",
		"pod: {volumes: [{name: extra, configMap: {name: c}}], volumeMounts: [{name: extra, mountPath: /x}], " +
			"initContainers: [{name: first, image: i}]}",
		"pod: {sidecars: [{name: BAD, image: e}]}",
	},
}

func randomEditsConverge(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	shape, first := b.shape(), &appsv1.StatefulSet{}
	b.must(b.get("shop", first))
	random := rand.New(rand.NewPCG(1, 2))
	for range 8 {
		for range 4 {
			var fields []string
			for _, choices := range edits {
				if random.IntN(3) == 0 {
					fields = append(fields, choices[random.IntN(len(choices))])
				}
			}
			b.t.Log(fields, b.setSpec(strings.Join(fields, ", ")))
			if random.IntN(2) == 0 {
				b.await("shop", "the edit to be seen", func(*v1.PostgresqlStatus) bool { return true })
			}
		}
		b.awaitQuiet()
		b.must(b.setSpec(""))
		b.awaitSeen()
		wait.For(b.t, "the first objects", func() error {
			set := &appsv1.StatefulSet{}
			b.must(b.get("shop", set))
			if got := b.shape(); !maps.Equal(got, shape) || !equality.Semantic.DeepEqual(set.Spec, first.Spec) {
				return fmt.Errorf("got %v, want %v", got, shape)
			}
			return nil
		})
	}
	b.passwordsAgree()
}

func stalledResourceRetains(b *bench) {
	b.create(resourceOf("shop", "deletionPolicy: Delete"))
	b.start()
	b.awaitSeen()
	owners := func() (count int) {
		for name, object := range map[string]client.Object{
			"shop.postgres": &corev1.Secret{}, "shop-keys": &corev1.Secret{}, "shop-record": &corev1.ConfigMap{},
		} {
			b.must(b.get(name, object))
			count += len(object.GetOwnerReferences())
		}
		return count
	}
	before := owners()
	b.must(b.setSpec("parameters: {port: 1}"))
	b.awaitStalled("shop", "port")
	if before != 3 || owners() != 0 {
		b.t.Errorf("the owners went from %d to %d", before, owners())
	}
}

func claimsGrow(b *bench) {
	for ordinal, grows := range []bool{true, false} {
		class := fmt.Sprint(b.namespace, grows)
		b.create(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s},
			provisioner: test/disk, allowVolumeExpansion: %t}`, class, grows))
		name := fmt.Sprint("data-shop-", ordinal)
		b.create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, labels: {%s}},
			spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`,
			name, ownLabels, class))
		var claim corev1.PersistentVolumeClaim
		b.must(b.get(name, &claim))
		claim.Status.Phase = corev1.ClaimBound
		claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		b.must(b.Client.Status().Update(b.t.Context(), &claim))
	}
	b.create(resourceOf("shop", "storage: {size: 1Gi}"))
	b.start()
	b.awaitSeen()
	b.must(b.setSpec("storage: {size: 2Gi}"))
	b.awaitStalled("shop", "PersistentVolumeClaim data-shop-1")
	growing := v1.ObjectStatus{
		Kind: kindClaim, Name: "data-shop-0", State: v1.ObjectResizing, Message: "it has 1Gi of 2Gi",
	}
	b.await("shop", "the other claim to grow", func(s *v1.PostgresqlStatus) bool {
		return slices.Contains(s.Objects, growing)
	})

	// The garbage collector lets the StatefulSet go, and later claims have the new size from the start.
	b.patch(&appsv1.StatefulSet{}, "shop", `{"metadata": {"finalizers": null}}`)
	b.await("shop", "the StatefulSet to be made again", func(*v1.PostgresqlStatus) bool {
		var set appsv1.StatefulSet
		return b.get("shop", &set) == nil && requestOf(&set.Spec.VolumeClaimTemplates[0]) == 2<<30
	})
	b.must(b.setSpec("storage: {size: 1Gi}"))
	takenBack := v1.ObjectStatus{
		Kind: kindClaim, Name: "data-shop-0", State: v1.ObjectReady, Message: "it has 1Gi, and still asks for 1025Mi",
	}
	b.await("shop", "the size to be taken back", func(s *v1.PostgresqlStatus) bool {
		return slices.Contains(s.Objects, takenBack) && s.Phase != v1.PhaseStalled
	})
}

func rewrittenImagesStay(b *bench) {
	b.create(resourceOf("shop", "instances: 2"))
	b.start()
	b.awaitSeen()
	b.observeSet()
	createRewritten := func(name string) *corev1.Pod {
		pod := b.podOf(name)
		pod.Spec.InitContainers[1].Image = "mirror/agent:1"
		b.must(b.Client.Create(b.t.Context(), pod))
		return pod
	}
	pending, upgraded := createRewritten("shop-0"), createRewritten("shop-1")
	started := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	upgraded.Status = corev1.PodStatus{
		Phase:                 corev1.PodRunning,
		InitContainerStatuses: []corev1.ContainerStatus{{Name: layout.AgentContainer, ContainerID: "old"}},
		ContainerStatuses:     []corev1.ContainerStatus{{Name: layout.PostgresContainer, State: started}},
	}
	b.must(b.Client.Status().Update(b.t.Context(), upgraded))
	b.patch(upgraded, "shop-1", `{"metadata": {"annotations": {"howdah.dev/agent-image": "agent:0"}}}`)
	wait.For(b.t, "the older agent to be changed", func() error {
		b.must(b.get("shop-1", upgraded))
		image := upgraded.Spec.InitContainers[1].Image
		if image != "agent:1" || agentImage(upgraded) != image || runsAgent(upgraded) {
			return fmt.Errorf("it has %s and %v", image, upgraded.Annotations)
		}
		return nil
	})
	b.must(b.get("shop-0", pending))
	if pending.Spec.InitContainers[1].Image != "mirror/agent:1" {
		b.t.Error("the pod of the present agent was changed")
	}
}
