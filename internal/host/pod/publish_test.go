package pod

import (
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
)

func TestAnOlderLeaderCannotTakeTheEndpointBack(t *testing.T) {
	old, next := &pod{cluster: "shop", ip: "10.0.0.1"}, &pod{cluster: "shop", ip: "10.0.0.2"}
	var slice discoveryv1.EndpointSlice
	if _, err := next.pointSlice(5)(slice); err == nil {
		t.Error("another's slice was taken")
	}
	slice.Annotations = map[string]string{layout.ClusterAnnotation: "shop"}
	published, err := next.pointSlice(5)(slice)
	if err != nil || published.Endpoints[0].Addresses[0] != next.ip {
		t.Fatalf("got %v, %v", published, err)
	}
	if again, err := next.pointSlice(5)(*published); again != nil || err != nil {
		t.Errorf("the same leader wrote again: %v", err)
	}
	if taken, err := old.pointSlice(4)(*published); taken != nil || err == nil {
		t.Error("the leader of term 4 overwrote that of term 5")
	}
}

func TestThePublishedAddressIsOfTheServicesFamily(t *testing.T) {
	leader := &pod{cluster: "shop", ip: "fd00::1", ips: []string{"fd00::1", "10.0.0.1"}}
	var slice discoveryv1.EndpointSlice
	slice.Annotations = map[string]string{layout.ClusterAnnotation: "shop"}
	for family, want := range map[discoveryv1.AddressType]string{"IPv4": "10.0.0.1", "IPv6": "fd00::1"} {
		slice.AddressType = family
		published, err := leader.pointSlice(1)(slice)
		if err != nil || published.Endpoints[0].Addresses[0] != want || !leader.isIn(published) {
			t.Errorf("for %s got %v, %v", family, published, err)
		}
	}
	slice.AddressType = discoveryv1.AddressTypeIPv4
	if published, err := (&pod{cluster: "shop", ip: "fd00::1"}).pointSlice(1)(slice); err == nil {
		t.Errorf("got %v", published)
	}
}
