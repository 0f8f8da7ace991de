package health

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const reasonCannotStart = Reason(report.ReasonCannotStart)

// An agent cannot see why its neighbour container does not run, or why another member is away. It
// tells what it is doing meanwhile, whose advice is to wait, to check the network or to use force.

var (
	// rootCauses keep a member from running, whatever its agent does.
	rootCauses = []Reason{
		ReasonImageUnavailable, ReasonContainerWaiting, ReasonContainerCrashing, ReasonKilledForMemory,
		ReasonUnschedulable, ReasonNodeLost, reasonCannotStart, Reason(report.ReasonCannotObserve),
	}
	// causeOf gives, for some findings, the one that says why.
	causeOf = map[Reason]Reason{
		reasonCannotStart:     ReasonKilledForMemory,
		ReasonConnecting:      Reason(report.CannotRepair),
		ReasonWaitingForStore: Reason(report.StoreRefusesWrites),
	}
	// passingStates end by themselves, unless something else is the matter.
	passingStates = []Reason{
		ReasonInitializing, ReasonElecting, ReasonPromoting, ReasonConnecting, ReasonRecovering, ReasonNotOpen,
		ReasonCloning, ReasonWaitingForLeader, ReasonNoLeader, ReasonNotStreaming, ReasonPodStarting,
		ReasonPodNotReady, Reason(ha.ReasonCatchingUp),
	}
	// waitsForMembers end when a member is back.
	waitsForMembers = []Reason{
		ReasonWaitingForVoters, ReasonWaitingForStandbys, ReasonNoCandidate, ReasonStoreLost, ReasonDataElsewhere,
	}
)

// putRootCausesFirst moves what explains the first finding before it, and makes that as grave.
// The findings are sorted, and stay so.
func (all *findings) putRootCausesFirst(s *Status) {
	if len(*all) == 0 {
		return
	}
	first := (*all)[0]
	var roots, rest findings
	for _, f := range *all {
		if s.explains(f, first) {
			f.Severity = first.Severity
			roots = append(roots, f)
		} else {
			rest = append(rest, f)
		}
	}
	*all = slices.Concat(roots, rest)
}

func (s *Status) explains(f, symptom Finding) bool {
	concernsSame := func(name string) bool { return slices.Contains(symptom.Members, name) }
	if causeOf[symptom.Reason] == f.Reason && slices.ContainsFunc(f.Members, concernsSame) {
		return true
	}
	if !slices.Contains(rootCauses, f.Reason) {
		return false
	}
	// A kill for memory stays a finding after its member is back, and nobody waits for that member.
	keepsDown := func(name string) bool { return s.Member(name).Reason == f.Reason }
	if slices.Contains(waitsForMembers, symptom.Reason) {
		return slices.ContainsFunc(f.Members, keepsDown)
	}
	return slices.Contains(passingStates, symptom.Reason)
}
