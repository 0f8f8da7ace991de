package build

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestEveryAgentsPortIsInAHeadlessService(t *testing.T) {
	c := shop()
	c.Spec.Arbiter = &v1.Arbiter{}
	isAgents := func(port corev1.ServicePort) bool { return port.Port == layout.AgentPort }
	for _, pod := range []labels.Set{c.StatefulSet(3).Spec.Template.Labels, c.ArbiterSet().Spec.Template.Labels} {
		covers := func(service *corev1.Service) bool {
			spec := service.Spec
			selects := labels.SelectorFromSet(spec.Selector).Matches(pod) && spec.PublishNotReadyAddresses
			return selects && spec.ClusterIP == corev1.ClusterIPNone && slices.ContainsFunc(spec.Ports, isAgents)
		}
		if !slices.ContainsFunc(c.OtherServices(), covers) {
			t.Errorf("none covers %v", pod)
		}
	}
}

func TestAnExternalServersServiceIsOfItsFamily(t *testing.T) {
	for host, want := range map[string]corev1.IPFamily{"192.0.2.1": "IPv4", "2001:db8::1": "IPv6"} {
		c := shop()
		c.Spec.External = &v1.Server{Host: host}
		service, slice, _ := c.ExternalService()
		families := service.Spec.IPFamilies
		if !slices.Equal(families, []corev1.IPFamily{want}) || string(slice.AddressType) != string(want) {
			t.Errorf("%s gives %v and %s", host, families, slice.AddressType)
		}
	}
}
