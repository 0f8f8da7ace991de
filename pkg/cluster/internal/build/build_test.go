package build

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func shop() Cluster {
	platform := Platform{AgentImage: "agent:1", PostgresImage: "postgres:{version}"}
	c := Cluster{Postgresql: &v1.Postgresql{}, Platform: platform}
	c.Name = "shop"
	c.Default()
	return c
}

// A change of this digest would replace every pod when the operator is upgraded.
func TestInputsAreTheSameInEveryRelease(t *testing.T) {
	c := shop()
	c.Platform.AgentImage = "agent:2"
	if got := c.Inputs(); got != "c78d8d0f7df488b2" {
		t.Errorf("got %s", got)
	}
	// A new Kubernetes library could encode the same pod otherwise.
	err := yaml.UnmarshalStrict([]byte(`{image: mine, resources: {limits: {memory: 1Gi}},
		arbiter: {pod: {labels: {a: b}}}, pod: {
		affinity: {nodeAffinity: {}}, tolerations: [{operator: Exists}], env: [{name: A, value: b}], runAsUser: 7,
		volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {}}}}],
		sidecars: [{name: s, image: i, ports: [{containerPort: 1}]}]}}`), &c.Spec)
	if got := c.Inputs() + " " + c.ArbiterInputs(); err != nil || got != "77a6d9579d51e819 eae6dd7e801c322e" {
		t.Errorf("got %s, %v", got, err)
	}
}

// A change of these would stall every cluster, as if its volumes were another's.
func TestTheRecordSaysWhatTheVolumesAreForInEveryRelease(t *testing.T) {
	c := shop()
	for want, etcd := range map[string]*v1.Etcd{"18 kubernetes": nil, "18 etcd /howdah/shop/": {}} {
		c.Spec.Store.Etcd = etcd
		if said := c.Record("").Annotations; said["howdah.dev/version"]+" "+said["howdah.dev/store"] != want {
			t.Errorf("got %v, want %s", said, want)
		}
	}
	for want, storage := range map[string]v1.Storage{"data": {}, "data and wal": {WAL: &v1.Volume{}}} {
		c.Spec.Storage = storage
		if said := c.Record("").Annotations["howdah.dev/volumes"]; said != want {
			t.Errorf("got %s, want %s", said, want)
		}
	}
}

func TestIdsAreLeftToAPlatformThatAssignsThem(t *testing.T) {
	c := shop()
	c.Platform.AssignsUsers = true
	security := c.pod().SecurityContext
	if security.RunAsUser != nil || security.FSGroup != nil || !*security.RunAsNonRoot {
		t.Errorf("got %+v", security)
	}
}

func TestSharedMemoryIsBoundedByTheLimit(t *testing.T) {
	c := shop()
	c.Spec.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: c.Spec.Storage.Size}
	volumes := c.volumes()
	at := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == "howdah-shm" })
	shared := volumes[at].EmptyDir
	if shared.Medium != corev1.StorageMediumMemory || shared.SizeLimit.String() != "5Gi" {
		t.Errorf("got %+v", shared)
	}
}

func TestAPolicyWithoutClientsAdmitsOnlyMembers(t *testing.T) {
	c := shop()
	c.Spec.NetworkPolicy = &v1.NetworkPolicy{}
	rules := c.NetworkPolicy().Spec.Ingress
	admitsOthers := func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return len(rule.From) != 1 || rule.From[0].PodSelector.MatchLabels[v1.LabelInstance] != "shop"
	}
	if len(rules) == 0 || slices.ContainsFunc(rules, admitsOthers) {
		t.Errorf("got %+v", rules)
	}
}

func TestNoRuleOfTheRoleIsWithoutNames(t *testing.T) {
	c := shop()
	c.Spec.Storage.EmptyDir = &v1.EmptyDir{}
	for _, rule := range c.Role().Rules {
		if len(rule.ResourceNames) == 0 {
			t.Errorf("%v covers every object", rule.Resources)
		}
	}
}

func TestOnlyAMembersPodGetsTheLongGracePeriod(t *testing.T) {
	c := shop()
	c.Spec.Arbiter = &v1.Arbiter{}
	graceOf := func(pod corev1.PodTemplateSpec) int64 { return *pod.Spec.TerminationGracePeriodSeconds }
	if got := graceOf(c.StatefulSet(3).Spec.Template); got != 3600 {
		t.Errorf("by default a member has %d s", got)
	}
	before := c.Inputs()
	c.Spec.Pod.TerminationGracePeriodSeconds = new(int64(7200))
	if got := graceOf(c.StatefulSet(3).Spec.Template); got != 7200 || c.Inputs() == before {
		t.Errorf("a member has %d s, or its pod is not replaced for that", got)
	}
	if got := graceOf(c.ArbiterSet().Spec.Template); got != 60 {
		t.Errorf("the arbiter has %d s", got)
	}
}
