package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestWhereMembersRun(t *testing.T) {
	t.Parallel()
	runBenches(t, map[string]func(*bench){
		"members learn of their zones and of a single node": membersLearnOfTheirNodes,
		"spreading can be required":                         spreadingCanBeRequired,
	})
}

// No other test of this package makes nodes.
func membersLearnOfTheirNodes(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	place := func(member, node, zone string) {
		labels := map[string]string{corev1.LabelTopologyZone: zone}
		made := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: labels}}
		b.must(b.Client.Create(b.t.Context(), made))
		b.t.Cleanup(func() { _ = b.Client.Delete(context.Background(), made) })
		pod := b.podOf(member)
		pod.Spec.NodeName = node
		b.must(b.Client.Create(b.t.Context(), pod))
	}
	expect := func(single bool, zones map[string]string) {
		wait.For(b.t, "the members to be told", func() error {
			if state := b.desiredState(); state.SingleNode != single || !maps.Equal(state.Zones, zones) {
				return fmt.Errorf("single node: %t, zones: %v", state.SingleNode, state.Zones)
			}
			return nil
		})
	}
	revision := b.desiredState().Revision()
	place("shop-0", "one", "east")
	expect(true, map[string]string{"one": "east"})
	place("shop-1", "two", "west")
	expect(false, map[string]string{"one": "east", "two": "west"})
	if b.desiredState().Revision() != revision {
		b.t.Error("a new node counts as a change of the settings")
	}
}

func spreadingCanBeRequired(b *bench) {
	b.create(resourceOf("shop", "pod: {spread: Zones, affinity: {podAntiAffinity: {}}}"))
	b.start()
	b.awaitSeen()
	terms := b.podOf("shop-0").Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	var keys []string
	for _, term := range terms {
		keys = append(keys, term.TopologyKey)
	}
	if !slices.Equal(keys, []string{corev1.LabelHostname, corev1.LabelTopologyZone}) {
		b.t.Errorf("the required terms are %+v", terms)
	}
	place := func(member, zone string) {
		pod := b.podOf(member)
		pod.Spec.NodeName = "node-of-" + member
		pod.Labels[corev1.LabelTopologyZone] = zone
		b.must(b.Client.Create(b.t.Context(), pod))
	}
	place("shop-2", "")
	b.awaitNotice(report.SpreadNotMet, "no zone is known for node node-of-shop-2")
	place("shop-0", "east")
	place("shop-1", "east")
	b.awaitNotice(report.SpreadNotMet, "shop-0 and shop-1 are both in zone east")
	if b.setSpec("pod: {spread: Racks}") == nil {
		b.t.Error("an unknown way to spread was taken")
	}
}
