package health

import (
	"cmp"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// advice is what howdah explain says about a reason.
//
// A next step may hold these placeholders:
//
//	{target}     the cluster, as it is typed after a verb
//	{name}       its name alone
//	{namespace}  the flags that select its namespace
//	{member}     the first member that the finding concerns
//	{best}       the member with the most WAL among those that may lead
//	{logs}       the way to the logs of all members
//	{log}        the way to the log of {member}
type advice struct {
	// cause says why this happens, and next what to do about it.
	cause string
	next  string
	// nextOnHosts replaces a next step that needs kubectl or the operator, where there is neither.
	nextOnHosts string
}

// Steps that several pieces of advice share.
const (
	ifLong  = "Wait. If it lasts, read: {log}"
	nothing = "Nothing: it ends by itself."
	orForce = "If they are gone for good, accept the loss of commits: " +
		"howdah failover {target} --force --to {best}"
	describe = "kubectl describe pod {member} {namespace}"
	edit     = "kubectl edit postgresql {target}"
	events   = "kubectl describe statefulset {target}"
)

// adviceOnUnknown is for a reason that an agent or operator of a later release gives.
var adviceOnUnknown = advice{
	cause: "This version of howdah does not know the reason.",
	next:  "Use the howdah of the cluster's version, or read: {logs}",
}

// adviceOnSpread is for a pod that spec.pod.spread keeps off some node.
var adviceOnSpread = advice{
	cause: "spec.pod.spread keeps this pod away from the other members, and no other node or zone takes it.",
	next: "With fewer nodes or zones than members, add some, or loosen spec.pod.spread: " + edit +
		"\nIf one is free, and the member's volume ties it to another: howdah reinit {target} --member {member}",
}

// adviceOnSource is for a member of a standby cluster that takes no WAL.
var adviceOnSource = advice{
	cause: "The source is down or out of reach, or its address or login is wrong.",
	next: "Check those against the error. If the other site is lost, and this one is to take writes: " +
		"howdah promote {target} --force",
}

// lookUp gives the zero value for a reason that has no advice.
func lookUp(reason Reason) advice {
	return cmp.Or(
		adviceOnReasons[reason],
		adviceOnProtocol[ha.ReasonCode(reason)],
		adviceOnNotices[report.NoticeReason(reason)],
	)
}

// advise gives the cause of a finding, and a next step that can be typed as it stands.
func advise(v *View, s *Status, f Finding) (cause, next string) {
	found := cmp.Or(lookUp(f.Reason), adviceOnUnknown)
	if isKeptOutBySpread(v, f) {
		found = adviceOnSpread
	}
	if s.Follows && f.Reason == Reason(ha.ReasonConnecting) {
		found = adviceOnSource
	}
	next = found.next
	if v.Resource == nil {
		next = cmp.Or(found.nextOnHosts, next)
	}
	return found.cause, placeholders(v, s, f).Replace(next)
}

func isKeptOutBySpread(v *View, f Finding) bool {
	isRequired := v.Resource != nil && v.Resource.Spec.Pod.Spread != ""
	return isRequired && f.Reason == ReasonUnschedulable && strings.Contains(f.Message, "anti-affinity")
}

func placeholders(v *View, s *Status, f Finding) *strings.Replacer {
	const anyMember = "MEMBER"
	member := anyMember
	if len(f.Members) > 0 {
		member = f.Members[0]
	}
	logs := "howdah logs " + v.Target
	log := logs + " --member " + member
	if v.NoLogs {
		logs = "the agents' standard error, on their hosts"
		log = "the agent's standard error, on the host of " + member
	}
	return strings.NewReplacer(
		"{target}", v.Target,
		"{name}", v.Name,
		"{namespace}", strings.TrimPrefix(v.Target, v.Name+" "),
		"{member}", member,
		"{best}", cmp.Or(s.Successor().Name, anyMember),
		"{logs}", logs,
		"{log}", log,
	)
}
