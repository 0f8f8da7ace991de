package cluster

import (
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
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

func TestARolloutSpreadsNoCollationMismatch(t *testing.T) {
	const held = "CollationMismatch"
	// midway has the pods of some ordinals replaced already.
	midway := func(replaced []int, mismatches ...string) func(*scene) {
		return func(s *scene) {
			s.update(replaced...)
			s.sorting(mismatches...)
		}
	}
	shrinking := func(mismatches ...string) func(*scene) {
		return func(s *scene) {
			s.resource.Spec.Instances = 1
			s.sorting(mismatches...)
		}
	}
	first, both := []int{2}, []int{0, 2}
	expectSteps(t, map[string]stepCase{
		"a new pod that differs holds the next":  {midway(first, "", "", "x"), rollout.Hold, held},
		"and the leader's":                       {midway(both, "x", "", "x"), rollout.Hold, held},
		"and one whose agent cannot tell":        {midway(first, "old", "old", "x"), rollout.Hold, held},
		"a new pod is checked first":             {midway(first, "", "", "?"), rollout.Hold, "WaitingForMember"},
		"a revert begins with the one that does": {midway(nil, "x", "", ""), rollout.ReplacePod, "shop-0"},
		"all differ alike":                       {midway(both, "x", "x", "x"), rollout.ReplacePod, "shop-1"},
		"all differ, and the new pods mend it":   {midway(both, "", "x", ""), rollout.ReplacePod, "shop-1"},
		"all differ, and the new pods otherwise": {midway(first, "x", "x", "y"), rollout.Hold, held},
		"old agents are asked before their pods go": {func(s *scene) {
			s.update(2)
			s.sorting("old", "old", "x")
			s.image, s.pods[2].Annotations[build.AgentImageAnnotation] = "agent:2", "agent:2"
		}, rollout.ReplaceAgent, "shop-0"},
		"a restart changes no library": {func(s *scene) {
			s.sorting("", "", "x")
			s.reports[0].PendingRestart = []string{"shared_buffers"}
		}, rollout.RestartInPlace, "shop-0"},
		"the leader is not moved there": {shrinking("x", "", ""), rollout.Hold, "ScalingDown"},
		"unless it differs alike":       {shrinking("x", "x", "x"), rollout.SwitchOver, "shop-0"},
	})
}
