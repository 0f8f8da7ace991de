package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// runArbiter turns the third member into the arbiter.
func (s *scene) runArbiter() {
	name := s.resource.ArbiterName()
	s.pods[2].Name = name
	s.reports[2].Name = name
	s.reports[1].Leading.Standbys[1].Name = name
}

func TestAnArbiterStaysWhileItMayHoldCommits(t *testing.T) {
	s := newScene()
	if s.view().arbiterNeeded() {
		t.Error("an arbiter that is no voter is needed")
	}
	s.reports[1].Needed = append(s.reports[1].Needed, "shop-arbiter-0")
	if !s.view().arbiterNeeded() {
		t.Error("a voter without a pod is not needed")
	}
	s.reports = nil
	v := s.view()
	v.arbiter.claims = []*corev1.PersistentVolumeClaim{{}}
	if !v.arbiterNeeded() {
		t.Error("it is not needed though nothing is known")
	}
}

func TestOneOfTwoMembersAndAnArbiterIsEvictedAtATime(t *testing.T) {
	s := newScene()
	s.resource.Spec.Instances, s.resource.Spec.Arbiter = 2, &v1.Arbiter{}
	if v := s.view(); v.memberSpare(s.resource) || !v.arbiterSpare(s.resource) {
		t.Error("a member may go while the arbiter is missing")
	}
	s.runArbiter()
	s.reports[0].Role, s.reports[0].Streaming = report.Stopped, false
	if v := s.view(); !v.memberSpare(s.resource) || v.arbiterSpare(s.resource) {
		t.Error("the arbiter may go while a member is missing")
	}
}

func TestAnArbiterIsReplacedLastUnlessItServesNobody(t *testing.T) {
	s := newScene()
	s.resource.Spec.Instances, s.resource.Spec.Arbiter = 2, &v1.Arbiter{}
	s.runArbiter()
	expect := func(inputs, arbiterInputs, message string) {
		t.Helper()
		f := &findings{inputs: inputs, arbiterInputs: arbiterInputs}
		got := nextStep(build.Cluster{Postgresql: s.resource}, s.view(), f, s.image, size{replicas: 2}, friday)
		if !strings.HasPrefix(got.Message, message) {
			t.Errorf("got %q, want %q", got.Message, message)
		}
	}
	expect("new", "new", "replacing the pod of shop-0")
	expect("old", "new", "replacing the pod of shop-arbiter-0")
	s.reports[2].Streaming = false
	expect("new", "new", "replacing the pod of shop-arbiter-0")
	expect("new", "old", "waiting for shop-arbiter-0")
}
