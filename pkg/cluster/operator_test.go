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
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestOperator(t *testing.T) {
	server := apiserver.Start(t)
	for name, test := range map[string]func(*bench){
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
		"a source must have made kept volumes":         aSourceMustHaveMadeKeptVolumes,
		"a cluster of the first release is left as is": aClusterOfTheFirstReleaseIsLeftAsItIs,
		"a pod on an old kubelet is left alone":        aPodOnAnOldKubeletIsLeftAlone,
		"pods on an old Kubernetes are left alone":     podsOnAnOldKubernetesAreLeftAlone,
		"a cluster keeps its image":                    aClusterKeepsItsImage,
		"what is kept is shielded from GitOps":         whatIsKeptIsShielded,
		"an address goes with its pod":                 anAddressGoesWithItsPod,
		"a copy gets its own internal CA":              aCopyGetsItsOwnInternalCA,
		"a copy leaves its original's server alone":    aCopyLeavesItsOriginalsServerAlone,
	} {
		t.Run(name, func(t *testing.T) { test(newBench(t, server)) })
	}
}

func (b *bench) patch(object client.Object, name, patch string) {
	b.t.Helper()
	b.must(b.get(name, object))
	b.must(b.Client.Patch(b.t.Context(), object, client.RawPatch(types.StrategicMergePatchType, []byte(patch)), client.FieldOwner("someone")))
}

func editsArePutBack(b *bench) {
	b.create(resourceOf("shop", "users: [{name: app}], resources: {limits: {memory: 1024Mi}}"))
	b.start()
	b.awaitSeen()
	var set appsv1.StatefulSet
	var service corev1.Service
	var role rbacv1.Role
	b.patch(&set, "shop", `{"spec": {"template": {"spec": {"containers": [{"name": "mesh", "image": "proxy"}, {"name": "postgres", "image": "wrong"}]}}}}`)
	b.patch(&service, "shop", `{"metadata": {"annotations": {"cloud/id": "7"}, "labels": null}, "spec": {"selector": {"a": "b"}}}`)
	b.patch(&role, "shop", `{"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]}`)
	wait.For(b.t, "the edits to be undone", func() error {
		set, service, role = appsv1.StatefulSet{}, corev1.Service{}, rbacv1.Role{}
		b.must(errors.Join(b.get("shop", &set), b.get("shop", &service), b.get("shop", &role)))
		var images []string
		for _, container := range set.Spec.Template.Spec.Containers {
			images = append(images, container.Image)
		}
		slices.Sort(images)
		if got := fmt.Sprint(images, service.Annotations["cloud/id"], service.Spec.Selector, len(service.Labels), len(role.Rules)); got != "[docker.io/library/postgres:18-trixie proxy]7map[] 2 6" {
			return errors.New(got)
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
		b.must(b.Client.List(b.t.Context(), &events, client.InNamespace(b.namespace), client.MatchingFields{"reason": "Conflict", "type": "Warning"}))
		if len(events.Items) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	b.must(b.Client.Delete(b.t.Context(), b.object("{apiVersion: v1, kind: Service, metadata: {name: shop}}")))
	b.awaitSeen()
	const labels = "app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: howdah"
	b.create("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: shop, labels: {" + labels + "}}}")
	b.awaitStalled("shop", "NetworkPolicy shop")
	b.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: shop-pooler, labels: {" + labels + "}}}")
	b.create("{apiVersion: v1, kind: Secret, metadata: {name: copy, labels: {" + labels + ", howdah.dev/user: postgres}}}")
	b.awaitStalled("shop", "Secret copy")
	b.must(b.get("shop-pooler", &rbacv1.Role{}))
}

// passwordsAgree fails the test unless the agents are given what the Secrets hold.
func (b *bench) passwordsAgree() {
	var secret corev1.Secret
	b.must(b.get(layout.Desired("shop"), &secret))
	state, err := desired.Decode(secret.Data[layout.StateKey])
	b.must(err)
	for _, role := range state.Users.Roles {
		if b.must(b.get("shop."+role.Name, &secret)); !pgtext.VerifierMatches(role.Verifier, string(secret.Data["password"])) {
			b.t.Errorf("the verifier of %s is not of its Secret's password", role.Name)
		}
	}
}

func survivesDeathAtEveryWrite(b *bench) {
	b.create(resourceOf("shop", "users: [{name: app}], networkPolicy: {}"))
	for done := false; !done; b.stop() {
		b.allowed.Store(1)
		b.start()
		wait.For(b.t, "a write, and then another or the end", func() error {
			resource := newResource()
			b.must(b.get("shop", resource))
			p, _ := decode(resource)
			if done = p.Status.Phase != ""; !done && b.allowed.Load() >= 0 {
				return errors.New("neither")
			}
			return nil
		})
	}
	b.passwordsAgree()
	whole := newBench(b.t, b.Server)
	whole.create(resourceOf("shop", "users: [{name: app}], networkPolicy: {}"))
	whole.start()
	whole.awaitSeen()
	if got, want := slices.Sorted(maps.Keys(b.shape())), slices.Sorted(maps.Keys(whole.shape())); !slices.Equal(got, want) || b.writes.Load() < int64(len(want)) {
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
	{"pooler: {}", "pooler: {instances: 1, parameters: {default_pool_size: 5, log_stats: on}, replicas: {mode: session, pod: {nodeSelector: {a: b}}}}"},
	{"arbiter: {}", "arbiter: {resources: {limits: {memory: 64Mi}}, pod: {affinity: {podAntiAffinity: {}}}}"},
	{"services: {members: {type: NodePort}}", "services: {primary: {type: LoadBalancer, allowedSourceRanges: [10.0.0.0/8], annotations: {a: b}}}"},
	{
		"pod: {sidecars: [{name: exporter, image: e, ports: [{containerPort: 9187}], readinessProbe: {tcpSocket: {port: 9187}}}], env: [{name: PGUSER, value: b}]}",
		"pod: {tolerations: [{operator: Exists}], nodeSelector: {a: b}, priorityClassName: high, imagePullSecrets: [{name: x}], annotations: {a: b}}",
		"pod: {volumes: [{name: extra, configMap: {name: c}}], volumeMounts: [{name: extra, mountPath: /x}], initContainers: [{name: first, image: i}]}",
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

func badResourcesAreRefused(b *bench) {
	b.start()
	for i, bad := range []struct {
		spec, words string
		// bySchema is set if the API server can tell.
		bySchema bool
	}{
		{"version: 14", "greater than or equal to 15", true},
		{"instances: 0", "greater than or equal to 1", true},
		{"durability: {mode: fast}", `Unsupported value: "fast"`, true},
		{"instances: 2, durability: {mode: strict, acks: 2}", "must be less than spec.instances", true},
		{"storage: {size: 10}", "give a unit", true},
		{"storage: {emptyDir: {}}", "needs spec.unsafe.emptyDir", true},
		{"storage: {hostPath: {path: /data}}", "needs spec.unsafe.hostPath", true},
		{"failover: {failureTimeout: 8s}", "at least twice failureTimeout", true},
		{"users: [{name: pg_app}]", "is reserved", true},
		{"users: [{name: a, ensure: gone}]", `Unsupported value: "gone"`, true},
		{"users: [{name: a, passwordSecret: {name: s}, rotation: {}}]", "cannot be combined with passwordSecret", true},
		{"tls: {serverSecret: s, issuer: {name: i}}", "only one of serverSecret and issuer", true},
		{"external: {host: h, username: {}, password: {}}", "must have one of secretKeyRef and configMapKeyRef", true},
		{"external: {host: /tmp, username: {secretKeyRef: {name: s}}, password: {secretKeyRef: {name: s}}}", "spec.external.host", false},
		{"external: {host: h, username: {secretKeyRef: {name: s}}, password: {secretKeyRef: {name: s}}}, patroniMetrics: true", "spec.patroniMetrics", false},
		{"users: [{name: a, rotation: {every: monthly}}]", "spec.users[0].rotation.every", true},
		{"users: [{name: a, parameters: {synchronous_commit: off}}]", "needs spec.unsafe.nonDurableParameters", false},
		{"users: [{name: shop_reader}], databases: [{name: shop, defaultRoles: true}]", "spec.databases[0].defaultRoles", false},
		{"databases: [{name: postgres, ensure: absent}]", "is reserved for Howdah's own sessions", false},
		{"users: [{name: a}, {name: a}]", "Duplicate value", true},
		{"instances: 1, members: [{ordinal: 0, neverLead: true}]", "at least one member must be allowed to lead", true},
		{"parameters: {synchronous_standby_names: x}", "is managed by Howdah", false},
		{"parameters: {fsync: off}", "needs spec.unsafe.nonDurableParameters", false},
		{"parameters: {search_path: [a, b]}", "parameters[search_path] must be a string", false},
		{"hba: [host all all all trust]", "needs spec.unsafe.trustAuthentication", false},
		{"users: [{name: " + strings.Repeat("é", 32) + "}]", "spec.users[0].name", false},
		{"pod: {sidecars: [{name: x, imagee: y}]}", `unknown field "spec.pod.sidecars[0].imagee"`, false},
		{"pooler: {pod: {labels: {howdah.dev/pool: replicas}}}", "is set by Howdah", false},
		{"backup: {storages: [{name: a}]}", "must have one of s3 and volume", true},
		{"backup: {storages: [{name: a, volume: {claimName: c}, prefix: ../x}]}", "spec.backup.storages[0].prefix", false},
		{"backup: {storages: [{name: a, s3: {bucket: 's3://b'}}]}", "a path goes in prefix", false},
		{"backup: {storages: [{name: a, volume: {claimName: c}}, {name: b, volume: {claimName: c}}]}", "same place", false},
		{"backup: {storages: [{name: a, volume: {claimName: c}}], schedules: [{cron: '0 0 3 * * *'}]}", "spec.backup.schedules[0].cron", false},
		{"backup: {storages: [{name: a, volume: {claimName: c}}], schedules: [{cron: TZ=UTC}]}", "only a time zone", false},
		{"backup: {storages: [{name: a, volume: {claimName: c}}], drill: {cron: '0 0 30 2 *'}}", "never comes", false},
		{"backup: {storages: [{name: a, volume: {claimName: c}}]}, parameters: {max_slot_wal_keep_size: 1GB}", "dropUnarchivedWAL", false},
		{"pooler: {drainTimeout: 1m}", "must be between 500ms and 15s", true},
		{"pooler: {parameters: {auth_type: trust}}", "spec.pooler.parameters[auth_type]", false},
		{"pooler: {replicas: {parameters: {default_pool_size: many}}}", "must be a whole number", false},
		{"instances: 1, arbiter: {}", "needs at least 2 instances", false},
		{"arbiter: {pod: {affinity: {nodeAfinity: {}}}}", `unknown field "spec.arbiter.pod.affinity.nodeAfinity"`, false},
		{"restore: {sequence: 1}", "spec.restore.storage", false},
		{"source: {standby: true}", "must have one of backup, cluster and server", true},
		{"source: {cluster: a, standby: true, import: {}}", "spec.source.import", false},
		{"source: {backup: {volume: {claimName: c}, target: {time: '2027-01-31 09:30'}}}", "with its zone", false},
		{"source: {backup: {volume: {claimName: c}, target: {lsn: 0/1, restorePoint: a}}}", "only one of time, lsn and restorePoint", true},
		{"maintenanceWindows: [{start: '02:00', duration: 1h, timeZone: Mars}]", "Europe/Berlin", false},
	} {
		name := fmt.Sprint("bad", i)
		object := b.object(resourceOf(name, bad.spec))
		if _, err := decode(object); err == nil || !strings.Contains(err.Error(), bad.words) {
			b.t.Errorf("%s: Validate gives %v", bad.spec, err)
		}
		if err := b.Client.Create(b.t.Context(), object); bad.bySchema && !strings.Contains(fmt.Sprint(err), bad.words) || !bad.bySchema && err != nil {
			b.t.Errorf("%s: the API server gives %v", bad.spec, err)
		} else if !bad.bySchema {
			b.awaitStalled(name, bad.words)
		}
	}
	if shape := b.shape(); len(shape) > 0 {
		b.t.Errorf("bad resources made %v", shape)
	}
	b.create(resourceOf("shop", ""))
	b.awaitSeen()
}

func immutableFieldsAreRefused(b *bench) {
	b.create(resourceOf("shop", ""))
	for spec, words := range map[string]string{
		"version: 17": "another major version", "storage: {size: 1Gi}": "cannot shrink", "storage: {className: fast}": "would not move",
		"storage: {wal: {}}": "would not move", "store: {etcd: {endpoints: ['http://etcd:2379']}}": "two leaders",
	} {
		if err := b.setSpec(spec); !strings.Contains(fmt.Sprint(err), words) {
			b.t.Errorf("%s: got %v", spec, err)
		}
	}
}

func stalledResourceRetains(b *bench) {
	b.create(resourceOf("shop", "deletionPolicy: Delete"))
	b.start()
	b.awaitSeen()
	owners := func() (count int) {
		for name, object := range map[string]client.Object{"shop.postgres": &corev1.Secret{}, "shop-keys": &corev1.Secret{}, "shop-record": &corev1.ConfigMap{}} {
			b.must(b.get(name, object))
			count += len(object.GetOwnerReferences())
		}
		return count
	}
	before := owners()
	b.must(b.setSpec("parameters: {port: 1}"))
	if b.awaitStalled("shop", "port"); before != 3 || owners() != 0 {
		b.t.Errorf("the owners went from %d to %d", before, owners())
	}
}

func claimsGrow(b *bench) {
	for ordinal, grows := range []bool{true, false} {
		class := fmt.Sprint(b.namespace, grows)
		b.create(fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: test/disk, allowVolumeExpansion: %t}", class, grows))
		name := fmt.Sprint("data-shop-", ordinal)
		b.create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, labels: {app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: howdah}},
			spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, class))
		var claim corev1.PersistentVolumeClaim
		b.must(b.get(name, &claim))
		claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}}
		b.must(b.Client.Status().Update(b.t.Context(), &claim))
	}
	b.create(resourceOf("shop", "storage: {size: 1Gi}"))
	b.start()
	b.awaitSeen()
	b.must(b.setSpec("storage: {size: 2Gi}"))
	b.awaitStalled("shop", "PersistentVolumeClaim data-shop-1")
	b.await("shop", "the other claim to grow", func(s *v1.PostgresqlStatus) bool {
		return slices.Contains(s.Objects, v1.ObjectStatus{Kind: "PersistentVolumeClaim", Name: "data-shop-0", State: v1.ObjectResizing, Message: "it has 1Gi of 2Gi"})
	})
}

func rewrittenImagesStay(b *bench) {
	b.create(resourceOf("shop", "instances: 2"))
	b.start()
	b.awaitSeen()
	var set appsv1.StatefulSet
	b.must(b.get("shop", &set))
	set.Status.ObservedGeneration = set.Generation
	b.must(b.Client.Status().Update(b.t.Context(), &set))
	mirrored := func(name string) *corev1.Pod {
		template := set.Spec.Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.InitContainers[1].Image = b.namespace, name, "mirror/agent:1"
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: layout.DataVolume})
		b.must(b.Client.Create(b.t.Context(), pod))
		return pod
	}
	pending, upgraded := mirrored("shop-0"), mirrored("shop-1")
	upgraded.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, InitContainerStatuses: []corev1.ContainerStatus{{Name: layout.AgentContainer, ContainerID: "old"}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: layout.PostgresContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}
	b.must(b.Client.Status().Update(b.t.Context(), upgraded))
	b.patch(upgraded, "shop-1", `{"metadata": {"annotations": {"howdah.dev/agent-image": "agent:0"}}}`)
	wait.For(b.t, "the older agent to be changed", func() error {
		b.must(b.get("shop-1", upgraded))
		if got := upgraded.Spec.InitContainers[1].Image; got != "agent:1" || agentImage(upgraded) != got || runsAgent(upgraded) {
			return fmt.Errorf("it has %s and %v", got, upgraded.Annotations)
		}
		return nil
	})
	if b.must(b.get("shop-0", pending)); pending.Spec.InitContainers[1].Image != "mirror/agent:1" {
		b.t.Error("the pod of the present agent was changed")
	}
}
