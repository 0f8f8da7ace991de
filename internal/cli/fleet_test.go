package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/manifests"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// stage is a real API server on which the test plays the operator, the kubelets and the agents.
type stage struct {
	t *testing.T
	*apiserver.Server
	// requests holds the path and query of each that the command line has sent.
	requests []string
}

// scene is one cluster as it is stored. Its pods have no address, so no agent is asked.
type scene struct {
	namespace, name, spec string
	status                v1.PostgresqlStatus
	record                ha.Record
	published             ha.Term
	// pods says of each whether it is ready.
	pods    map[string]bool
	reports map[string]*report.Member
}

func healthyScene(namespace, name string) *scene {
	leader := name + "-0"
	s := &scene{
		namespace: namespace, name: name, published: 1,
		status: v1.PostgresqlStatus{
			ObservedGeneration: 1, Term: 1, Leader: leader,
			Members: []v1.MemberStatus{{Name: leader, Role: string(report.Primary)}},
		},
		record: ha.Record{
			Format: ha.RecordFormat, Term: 1, Leader: ha.Member{Name: leader}, Mode: ha.ModeStrict,
			Quorum: ha.Quorum{Acks: 1},
		},
		pods: map[string]bool{leader: true},
		reports: map[string]*report.Member{leader: {
			Name: leader, Role: report.Primary, Term: 1, Leader: leader,
			Leading: &report.Leading{Commits: true, Published: true, Mode: ha.ModeStrict, Acks: 1},
		}},
	}
	for _, standby := range []string{name + "-1", name + "-2"} {
		row := v1.MemberStatus{Name: standby, Role: string(report.Standby), Streaming: true, Voter: true}
		s.status.Members = append(s.status.Members, row)
		s.record.Quorum.Voters = append(s.record.Quorum.Voters, ha.Member{Name: standby})
		s.pods[standby] = true
		s.reports[standby] = &report.Member{
			Name: standby, Role: report.Standby, Streaming: true, Term: 1, Leader: leader,
		}
		s.leading().Standbys = append(s.leading().Standbys, report.Replica{Name: standby, Streaming: true, Voter: true})
	}
	return s
}

func (s *scene) leading() *report.Leading { return s.reports[s.name+"-0"].Leading }

func (s *scene) withStorage(archive report.Archive) {
	s.spec = "backup: {storages: [{name: main, s3: {bucket: backups}}]}"
	archive.Storage = "main"
	s.status.Storages = []v1.StorageStatus{{Name: "main"}}
	s.leading().Archives = []report.Archive{archive}
}

func (s *scene) withCondition(kind string, status metav1.ConditionStatus, reason health.Reason) {
	s.status.Conditions = append(s.status.Conditions,
		metav1.Condition{Type: kind, Status: status, Reason: string(reason), LastTransitionTime: metav1.Now()})
}

func (s *scene) meta(name string) metav1.ObjectMeta {
	labels := map[string]string{v1.LabelInstance: s.name, v1.LabelManagedBy: v1.ManagedBy}
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name, Labels: labels}
}

func (st *stage) must(err error) {
	st.t.Helper()
	if err != nil {
		st.t.Fatal(err)
	}
}

func (st *stage) create(object client.Object) {
	st.t.Helper()
	st.must(st.Client.Create(st.t.Context(), object))
}

func (st *stage) createFrom(manifest string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	st.must(yaml.Unmarshal([]byte(manifest), object))
	st.create(object)
	return object
}

func (st *stage) encode(value any) string {
	data, err := json.Marshal(value)
	st.must(err)
	return string(data)
}

func (st *stage) put(s *scene) {
	resource := st.createFrom(fmt.Sprintf(
		"{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {namespace: %s, name: %s}, spec: {%s}}",
		s.namespace, s.name, s.spec))
	resource.Object["status"] = json.RawMessage(st.encode(s.status))
	st.must(st.Client.Status().Update(st.t.Context(), resource))

	reports := map[string]string{}
	for name, ready := range s.pods {
		pod := &corev1.Pod{ObjectMeta: s.meta(name)}
		pod.Labels[v1.LabelComponent] = layout.PostgresComponent
		pod.Spec.Containers = []corev1.Container{{Name: layout.PostgresContainer, Image: "image"}}
		st.create(pod)
		if ready {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			st.must(st.Client.Status().Update(st.t.Context(), pod))
		}
		if r := s.reports[name]; r != nil {
			r.Format = report.Format
			r.Pod += string(pod.UID)
			reports[name] = st.encode(r)
		}
	}
	st.create(&corev1.ConfigMap{ObjectMeta: s.meta(layout.Reports(s.name)), Data: reports})
	record := map[string]string{string(store.Record): st.encode(s.record)}
	st.create(&corev1.ConfigMap{ObjectMeta: s.meta(layout.Record(s.name)), Data: record})
	slice := &discoveryv1.EndpointSlice{ObjectMeta: s.meta(s.name), AddressType: discoveryv1.AddressTypeIPv4}
	slice.Annotations = map[string]string{layout.TermAnnotation: fmt.Sprint(s.published)}
	st.create(slice)
}

// recorder notes each request of the command line.
type recorder struct {
	next  http.RoundTripper
	stage *stage
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.stage.requests = append(r.stage.requests, request.URL.RequestURI())
	return r.next.RoundTrip(request)
}

func (st *stage) open(user string) *Kubernetes {
	config, err := clientcmd.Load(st.KubeConfig)
	st.must(err)
	overrides := &clientcmd.ConfigOverrides{AuthInfo: clientapi.AuthInfo{Impersonate: user}, Timeout: "2m"}
	k, err := OpenKubernetes(clientcmd.NewDefaultClientConfig(*config, overrides))
	st.must(err)
	k.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{next, st} })
	st.must(k.makeClients())
	return k
}

func (st *stage) show(user string, output Output) (string, error) {
	var out bytes.Buffer
	st.requests = nil
	err := Fleet(st.t.Context(), st.open(user), &Terminal{Out: &out, Err: &bytes.Buffer{}, Output: output})
	return out.String(), err
}

const losesNothing = "would lose no acknowledged commit"

// fleetCases are in the order in which they are to be shown. In those that are unseen, the
// operator has been down since the cluster was well, and only the members' reports tell.
var fleetCases = []struct {
	namespace, name string
	change          func(*scene)
	unseen          bool
	want            string
}{{
	"prod", "dark", func(s *scene) { s.pods = map[string]bool{"dark-0": false, "dark-1": false, "dark-2": false} },
	false, "Unavailable PodNotReady - - there is no leader to lose",
}, {
	"prod", "new", func(s *scene) { *s = scene{namespace: s.namespace, name: s.name} },
	false, "Unavailable OperatorBehind - - there is no leader to lose",
}, {
	"prod", "suspected", func(s *scene) {
		for _, name := range []string{"suspected-1", "suspected-2"} {
			s.reports[name].Streaming, s.reports[name].SuspectsLeader = false, true
		}
		s.pods["suspected-0"] = false
	},
	false, "Unavailable PodNotReady - - there is no leader to lose",
}, {
	"prod", "unrouted", func(s *scene) { s.published = 0 },
	false, "Unavailable NotPublished unrouted-0 - " + losesNothing,
}, {
	"prod", "waiting", func(s *scene) { s.leading().Commits = false },
	true, "Unavailable WaitingForStandbys waiting-0 - " + losesNothing,
}, {
	"default", "asleep", func(s *scene) {
		s.spec = "hibernate: true"
		s.status = v1.PostgresqlStatus{ObservedGeneration: 1}
		s.pods = nil
	},
	false, "Unavailable Hibernated - - -",
}, {
	"prod", "lost", func(s *scene) { s.pods["lost-2"] = false },
	false, "Degraded PodNotReady lost-0 - would wait for lost-2 or lost-0; " +
		"a forced one could lose the commits that lost-1 lacks",
}, {
	"prod", "unplugged", func(s *scene) { s.leading().Standbys[1].Streaming = false },
	true, "Degraded NotHeard unplugged-0 - would wait for unplugged-2 or unplugged-0; " +
		"a forced one could lose the commits that unplugged-1 lacks",
}, {
	"default", "elected", func(s *scene) {
		s.record.Term, s.published = 2, 2
		s.record.Leader, s.record.Quorum.Voters[0] = s.record.Quorum.Voters[0], s.record.Leader
		s.leading().Standbys[0].Name = "elected-0"
		s.reports["elected-0"], s.reports["elected-1"] = s.reports["elected-1"], s.reports["elected-0"]
		for name, r := range s.reports {
			r.Name = name
			r.Term, r.Leader = 2, "elected-1"
		}
	},
	false, "Degraded OperatorBehind elected-1 - " + losesNothing,
}, {
	"default", "empty", func(s *scene) { s.withStorage(report.Archive{Survey: &report.Survey{}}) },
	true, "Degraded NoBackup empty-0 never " + losesNothing,
}, {
	"default", "failing", func(s *scene) { s.withStorage(report.Archive{Failure: "no such bucket"}) },
	true, "Degraded StorageFailing failing-0 unknown " + losesNothing,
}, {
	"default", "paused", func(s *scene) {
		s.pods["paused-2"] = false
		s.reports["paused-2"].Reason = string(report.ReasonReplayPaused)
		s.status.Members[2].Reason = string(report.ReasonReplayPaused)
	},
	false, "Degraded ReplayPaused paused-0 - " + losesNothing,
}, {
	"default", "replaced", func(s *scene) {
		s.reports["replaced-0"].Pod = "an earlier one than "
		s.leading().Commits = false
		s.reports["replaced-1"], s.reports["replaced-2"] = nil, nil
	},
	false, "Degraded OperatorBehind replaced-0 - " + losesNothing,
}, {
	"default", "short", func(s *scene) {
		s.withCondition(v1.ConditionReplicasReady, metav1.ConditionFalse, health.ReasonPodsNotReady)
	},
	false, "Degraded PodsNotReady short-0 - " + losesNothing,
}, {
	"prod", "lossy", func(s *scene) { s.record.Mode = ha.ModeAsync },
	false, "Healthy - lossy-0 - would lose the commits that lossy-1 lacks",
}, {
	"default", "etcd", func(s *scene) {
		s.spec = "store: {etcd: {endpoints: ['http://etcd.invalid:2379']}}"
		s.record = ha.Record{}
	},
	false, "Healthy - etcd-0 - " + losesNothing,
}, {
	"default", "shop", func(*scene) {},
	false, "Healthy - shop-0 - " + losesNothing,
}, {
	"prod", "shop", func(s *scene) {
		ended := time.Now().Add(-9 * 24 * time.Hour)
		s.withStorage(report.Archive{Survey: &report.Survey{From: ended, Newest: ended}})
	},
	false, "Healthy - shop-0 9d " + losesNothing,
}, {
	"default", "cloud", func(s *scene) {
		s.spec = "external: {host: h, username: {secretKeyRef: {name: s}}, password: {secretKeyRef: {name: s}}}"
		s.status = v1.PostgresqlStatus{ObservedGeneration: 1}
		s.pods, s.published = nil, 0
	},
	false, "Healthy - - - -",
}}

func TestAFleet(t *testing.T) {
	st := &stage{t: t, Server: apiserver.Start(t)}
	if _, err := st.show("", ""); !strings.Contains(fmt.Sprint(err), "Howdah is not installed") {
		t.Errorf("without the CRD: %v", err)
	}
	st.createFrom(string(manifests.PostgresqlDefinition))
	wait.For(t, "an empty fleet", func() error {
		out, err := st.show("", JSON)
		if err == nil && out != "[]\n" {
			t.Fatalf("it is %q", out)
		}
		return err
	})
	wait.For(t, "the kind to be discovered", func() error {
		kind := v1.GroupVersion.WithKind(v1.Kind)
		_, err := st.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		return err
	})
	st.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "prod"}})
	want := []string{"NAMESPACE NAME STATE REASON LEADER BACKUP FAILOVER"}
	for _, c := range fleetCases {
		s := healthyScene(c.namespace, c.name)
		c.change(s)
		st.put(s)
		want = append(want, c.namespace+" "+c.name+" "+c.want)
	}
	expectLines := func(t *testing.T) {
		out, err := st.show("", "")
		var got []string
		for line := range strings.Lines(out) {
			got = append(got, oneLine(line))
		}
		if ExitCode(err) != int(CodeUnavailable) || !slices.Equal(got, want) {
			t.Errorf("got %v and\n%s\nwant\n%s", err, out, strings.Join(want, "\n"))
		}
	}

	t.Run("is shown worst first, from four lists", func(t *testing.T) {
		expectLines(t)
		if len(st.requests) != 4 {
			t.Errorf("the requests are %q", st.requests)
		}
	})

	t.Run("is the same in small pages", func(t *testing.T) {
		defer func(usual int64) { pageSize = usual }(pageSize)
		pageSize = 5
		expectLines(t)
		for _, kind := range []string{"postgresqls", "pods", "configmaps", "endpointslices"} {
			continues := func(uri string) bool { return strings.Contains(uri, kind+"?continue=ey") }
			if !slices.ContainsFunc(st.requests, continues) {
				t.Errorf("%s were not paged: %q", kind, st.requests)
			}
		}
	})

	t.Run("agrees with the status of each", func(t *testing.T) {
		out, _ := st.show("", JSON)
		var all []health.Status
		if err := json.Unmarshal([]byte(out), &all); err != nil || len(all) != len(fleetCases) {
			t.Fatalf("got %v and %s", err, out)
		}
		for i, c := range fleetCases {
			k := st.open("")
			k.namespace, k.Name = c.namespace, c.name
			_, alone, err := look(t.Context(), k)
			if err != nil {
				t.Fatal(err)
			}
			listed := all[i]
			leader := alone.Member(alone.Leader).Name
			agrees := listed.State == alone.State && listed.Leader == leader && listed.Term == alone.Term
			if listed.Format != health.Format || agrees == c.unseen {
				t.Errorf("%s is listed as %+v, and alone is %+v", c.name, listed, alone)
			}
		}
	})

	t.Run("has reports that the status of one believes as well", func(t *testing.T) {
		k := st.open("")
		k.namespace, k.Name = "prod", "waiting"
		var out bytes.Buffer
		err := Explain(t.Context(), k, &Terminal{Out: &out, Err: &bytes.Buffer{}, Output: JSON})
		if !errors.Is(err, CodeUnavailable) || !strings.Contains(out.String(), "WaitingForStandbys") {
			t.Errorf("got %v and %s", err, &out)
		}
	})

	t.Run("needs the right to list each kind", func(t *testing.T) {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader"}}
		st.create(role)
		st.create(&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "reader"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "reader"},
			Subjects:   []rbacv1.Subject{{Kind: "User", Name: "reader"}},
		})
		await := func(code Code, text string) {
			wait.For(t, "the code of "+text, func() error {
				out, err := st.show("reader", "")
				if ExitCode(err) != int(code) || !strings.Contains(fmt.Sprint(out, err), text) {
					return fmt.Errorf("got %s and %w", out, err)
				}
				return nil
			})
		}
		for _, kind := range []string{"postgresqls", "pods", "configmaps", "endpointslices"} {
			await(CodeRefused, "-A needs the right to list "+kind)
			rule := rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{kind}, Verbs: []string{"list"}}
			role.Rules = append(role.Rules, rule)
			st.must(st.Client.Update(t.Context(), role))
		}
		await(CodeUnavailable, "NAMESPACE")
	})

	t.Run("ends with the code of the worst", func(t *testing.T) {
		for _, code := range []struct {
			gone health.State
			want error
		}{{health.Unavailable, CodeDegraded}, {health.Degraded, nil}} {
			for _, c := range fleetCases {
				if strings.HasPrefix(c.want, string(code.gone)) {
					resources := st.open("").dynamic.Resource(postgresqlResource).Namespace(c.namespace)
					st.must(resources.Delete(t.Context(), c.name, metav1.DeleteOptions{}))
				}
			}
			if _, err := st.show("", ""); !errors.Is(err, code.want) {
				t.Errorf("without those that are %s, it gives %#v", code.gone, err)
			}
		}
	})

	t.Run("a scrape for the command line leaves the user's queries out", func(t *testing.T) {
		st.requests = nil
		_, err := st.open("").get(t.Context(), "absent", report.OwnMetricsRoute)
		if err == nil || !strings.Contains(st.requests[0], "/proxy/metrics?queries=off") {
			t.Errorf("got %v from %q", err, st.requests)
		}
	})
}
