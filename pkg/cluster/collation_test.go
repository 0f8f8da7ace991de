package cluster

import (
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// sorting gives each member a mismatch, or none. "?" has yet to be checked, and "old" has an old agent.
func (s *scene) sorting(mismatches ...string) {
	for i, mismatch := range mismatches {
		switch mismatch {
		case "old":
		case "?":
			s.reports[i].Collations = &report.Collations{}
		default:
			s.reports[i].Collations = &report.Collations{Checked: true, Mismatch: mismatch}
		}
	}
}

func (s *scene) nextStep() step {
	v := s.view()
	return nextStep(s.resource, v, &findings{inputs: s.inputs}, s.image, sizeFor(s.resource, v), friday)
}

func TestARolloutSpreadsNoCollationMismatch(t *testing.T) {
	const held = "CollationMismatch"
	for name, test := range map[string]struct {
		arrange func(*scene)
		act     act
		subject string
	}{
		"a new pod that differs holds the next":  {func(s *scene) { s.update(2); s.sorting("", "", "x") }, hold, held},
		"and the leader's":                       {func(s *scene) { s.update(0, 2); s.sorting("x", "", "x") }, hold, held},
		"and one whose agent cannot tell":        {func(s *scene) { s.update(2); s.sorting("old", "old", "x") }, hold, held},
		"a new pod is checked first":             {func(s *scene) { s.update(2); s.sorting("", "", "?") }, hold, "WaitingForMember"},
		"a revert begins with the one that does": {func(s *scene) { s.update(); s.sorting("x", "", "") }, replacePod, "shop-0"},
		"all differ alike":                       {func(s *scene) { s.update(0, 2); s.sorting("x", "x", "x") }, replacePod, "shop-1"},
		"all differ, and the new pods mend it":   {func(s *scene) { s.update(0, 2); s.sorting("", "x", "") }, replacePod, "shop-1"},
		"all differ, and the new pods otherwise": {func(s *scene) { s.update(2); s.sorting("x", "x", "y") }, hold, held},
		"old agents are asked before their pods go": {func(s *scene) {
			s.update(2)
			s.sorting("old", "old", "x")
			s.image, s.pods[2].Annotations[build.AgentImageAnnotation] = "agent:2", "agent:2"
		}, replaceAgent, "shop-0"},
		"a restart changes no library": {func(s *scene) {
			s.sorting("", "", "x")
			s.reports[0].PendingRestart = []string{"shared_buffers"}
		}, restartInPlace, "shop-0"},
		"the leader is not moved there": {func(s *scene) { s.resource.Spec.Instances = 1; s.sorting("x", "", "") }, hold, "ScalingDown"},
		"unless it differs alike":       {func(s *scene) { s.resource.Spec.Instances = 1; s.sorting("x", "x", "x") }, switchOver, "shop-0"},
	} {
		s := newScene()
		test.arrange(s)
		got := s.nextStep()
		subject := string(got.Reason)
		if got.member != nil {
			subject = got.member.name
		}
		if got.act != test.act || subject != test.subject {
			t.Errorf("%s: got %d on %q (%s)", name, got.act, subject, got.Message)
		}
	}
}
