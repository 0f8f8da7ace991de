package build

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestPoolersMayTouchOnlyTheirOwnPods(t *testing.T) {
	for _, pods := range [][]string{nil, {"a", "b"}} {
		for _, rule := range shop().poolerRole(pods).Rules {
			onPods := strings.HasPrefix(rule.Resources[0], "pods")
			if onPods && (len(pods) == 0 || !slices.Equal(rule.ResourceNames, pods)) {
				t.Errorf("the pods %v get %+v", pods, rule)
			}
		}
	}
}

func TestAPoolersServiceKeepsAClientWithOnePodUnlessACloudMayRefuseThat(t *testing.T) {
	balancer := v1.Service{Type: corev1.ServiceTypeLoadBalancer}
	for _, c := range []struct {
		pool v1.Pool
		want corev1.ServiceAffinity
	}{
		{v1.Pool{}, corev1.ServiceAffinityClientIP},
		{v1.Pool{SessionAffinity: corev1.ServiceAffinityNone}, corev1.ServiceAffinityNone},
		{v1.Pool{Service: balancer}, corev1.ServiceAffinityNone},
		{v1.Pool{Service: balancer, SessionAffinity: corev1.ServiceAffinityClientIP}, corev1.ServiceAffinityClientIP},
	} {
		if got := shop().poolerService(Pool{Pool: c.pool}, nil).Spec.SessionAffinity; got != c.want {
			t.Errorf("%+v gives %s", c.pool, got)
		}
	}
}

func TestAQuotaOnTheProcessorAdmitsALimitedPooler(t *testing.T) {
	for _, limit := range []string{"5m", "2"} {
		c := shop()
		c.Spec.Pooler = &v1.Pooler{}
		c.Spec.Pooler.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(limit)}
		pod := c.deployment(c.Pools()[0], nil).Spec.Template.Spec
		for _, container := range append(pod.InitContainers, pod.Containers...) {
			has := container.Resources
			if has.Limits.Cpu().String() != limit || has.Requests.Cpu().Cmp(*has.Limits.Cpu()) > 0 {
				t.Errorf("with a limit of %s, %s has %v", limit, container.Name, has)
			}
		}
	}
}
