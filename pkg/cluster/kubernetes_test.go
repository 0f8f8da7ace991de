package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
)

func TestAKubernetesWithoutSidecarsIsRefused(t *testing.T) {
	for _, test := range []struct {
		version         string
		runs, supported bool
	}{
		{"v1.9.11", false, false},
		{"v1.28.15-eks-113cf36", false, false},
		{"v1.29.0-gke.1381000", true, false},
		{"v1.31.14+k3s1", true, false},
		{"v1.32.0-gke.1448000", true, true},
		{"v1.100.0", true, true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"gitVersion": %q}`, test.version)
		}))
		t.Cleanup(server.Close)
		api := discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL})
		kubernetes := &kubernetesVersion{server: api.RESTClient()}

		err := kubernetes.requireSidecars(t.Context())
		refused := strings.Contains(fmt.Sprint(err), "Howdah needs 1.32")
		if refused == test.runs {
			t.Errorf("%s: %v", test.version, err)
		}
		old, err := kubernetes.unsupported(t.Context())
		if err != nil || (old == nil) != test.supported {
			t.Errorf("%s: got %v, %v", test.version, old, err)
		}
	}
}

func TestAKubeletHasAMinuteToStopTheOldAgent(t *testing.T) {
	for name, test := range map[string]struct {
		waited time.Duration
		ready  corev1.ConditionStatus
		reason health.Reason
		again  time.Time
	}{
		"the kubelet has time":      {time.Second, corev1.ConditionTrue, "", friday.Add(kubeletPatience)},
		"the image is being pulled": {time.Hour, corev1.ConditionFalse, "", time.Time{}},
		"the old agent serves on":   {time.Hour, corev1.ConditionTrue, health.ReasonKubeletTooOld, time.Time{}},
	} {
		s := newScene()
		pod := &s.pods[0]
		pod.Annotations[replacedAgentAnnotation] = "old"
		pod.Annotations[replacedAtAnnotation] = friday.Format(time.RFC3339)
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: layout.AgentContainer, ContainerID: "old"}}
		pod.Status.Conditions[0].Status = test.ready
		p := &pass{view: *s.view(), now: friday.Add(test.waited)}
		p.noteOldKubelets()
		if p.findings.obstacle.Reason != test.reason || !p.again.Equal(test.again) {
			t.Errorf("%s: got %+v, and again at %v", name, p.findings.obstacle, p.again)
		}
	}
}

func aPodOnAnOldKubeletIsLeftAlone(b *bench) {
	pod := b.runAlone("")
	setAgentContainer := func(id string) {
		b.must(b.get(pod.Name, pod))
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: layout.AgentContainer, ContainerID: id}}
		b.must(b.Client.Status().Update(b.t.Context(), pod))
	}
	b.stop()
	setAgentContainer("old")
	anHourAgo := time.Now().Add(-time.Hour).Format(time.RFC3339)
	b.patch(pod, pod.Name, fmt.Sprintf(`{"metadata": {"annotations": {%q: "old", %q: %q}}}`,
		replacedAgentAnnotation, replacedAtAnnotation, anHourAgo))
	b.start()
	b.awaitStalled("shop", "has not restarted the agent of shop-0")
	b.expectUntouched(pod)

	// The node is upgraded.
	setAgentContainer("new")
	b.awaitSeen()
}

func podsOnAnOldKubernetesAreLeftAlone(b *bench) {
	b.version.Store(new("v1.31.4"))
	pod := b.runAlone("")
	b.must(b.setSpec("instances: 1, image: other, parameters: {work_mem: 5MB}"))
	b.awaitStalled("shop", "this is Kubernetes 1.31.4, and Howdah needs 1.32")
	if got := b.desiredState().Parameters["work_mem"]; got != "5MB" {
		b.t.Errorf("the members are given a work_mem of %q", got)
	}
	b.observeSet()
	b.expectUntouched(pod)

	// Kubernetes is upgraded under the running operator. Any change brings the next pass forward.
	b.version.Store(nil)
	b.patch(pod, pod.Name, `{"metadata": {"annotations": {"a": "b"}}}`)
	b.awaitGone(pod)
}
