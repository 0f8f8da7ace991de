package cluster

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// news is a Kubernetes event that is yet to be sent.
type news struct {
	// kind is corev1.EventTypeNormal or corev1.EventTypeWarning.
	kind string
	health.Cause
}

func normalNews(why health.Cause) news { return news{kind: corev1.EventTypeNormal, Cause: why} }

func warningNews(why health.Cause) news { return news{kind: corev1.EventTypeWarning, Cause: why} }

// newsBetween gives the events for a change of status. They are sent only once the new
// status is stored, so each is sent once.
func newsBetween(old, status *v1.PostgresqlStatus, v *view) []news {
	return slices.Concat(
		newsOfElection(old, status, v),
		newsOfDemotion(old, status),
		newsOfProgress(old, status),
		newsOfBackups(old, status),
		newsOfRestore(old.Restore, status.Restore),
		newsOfUpgrade(old.Upgrade, status.Upgrade),
		newsOfRequests(old, status, v),
		newsOfNotices(old.Notices, status.Notices),
	)
}

// plannedElections are those that a person or a rollout asks for. Their events go by their
// cause, and any other election is a failover.
var plannedElections = []ha.Cause{ha.CauseSwitchover, ha.CauseRestore, ha.CausePromotion}

func newsOfElection(old, status *v1.PostgresqlStatus, v *view) []news {
	leader := v.leaderReport()
	sameLeader := old.Leader == status.Leader && old.Term == status.Term
	if sameLeader || leader == nil || leader.Leading.Election == nil {
		return nil
	}
	e := leader.Leading.Election
	took := (e.Detect + e.Fence + e.Choose + e.Promote).Round(time.Millisecond)
	message := fmt.Sprintf("%s took over from %s in term %d (%s), in %s", e.To, e.From, e.Term, e.Cause, took)
	if ha.Cause(e.Cause) == ha.CausePromotion {
		message = fmt.Sprintf("the standby cluster was promoted, and %s takes writes in term %d", e.To, e.Term)
	}
	if e.RestoredTo != "" {
		return []news{warningNews(health.ReasonRestoredFromCopies.Becausef(
			"every member is on a copy of its volumes; %s leads in term %d, and the data is restored to %s",
			e.To, e.Term, e.RestoredTo))}
	}
	if e.MayHaveLost != "" {
		message += "; it may have lost " + e.MayHaveLost
	}
	if e.Emptied != "" {
		message += "; these unlogged tables were emptied: " + e.Emptied
	}
	if !slices.Contains(plannedElections, ha.Cause(e.Cause)) {
		return []news{warningNews(health.ReasonFailover.Because(message))}
	}
	why := health.Reason(e.Cause).Because(message)
	if e.Emptied != "" || e.MayHaveLost != "" {
		return []news{warningNews(why)}
	}
	return []news{normalNews(why)}
}

func newsOfDemotion(old, status *v1.PostgresqlStatus) []news {
	tookWrites := old.Source == nil && old.Origin != nil && old.Origin.Accepted
	// A standby cluster of an earlier release has no status.source either.
	followed := causeOf(old, v1.ConditionReady).Reason == health.ReasonFollowing
	if !tookWrites || followed || status.Source == nil {
		return nil
	}
	why := health.ReasonDemoted.Because("the cluster takes no more writes, and is a standby cluster")
	return []news{normalNews(why)}
}

// announcedSteps are the reasons of the condition Reconciling that are events too.
var announcedSteps = []health.Reason{
	health.ReasonReplacingPod,
	health.ReasonReplacingAgent,
	health.ReasonReplacingStorage,
	health.ReasonRestarting,
	health.ReasonScalingDown,
	health.ReasonWaitingForWindow,
	health.ReasonCollationMismatch,
}

// newsOfProgress tells of each new obstacle, and of each step of a rollout.
func newsOfProgress(old, status *v1.PostgresqlStatus) (all []news) {
	stall := causeOf(status, v1.ConditionStalled)
	if stall.Found() && stall.Message != causeOf(old, v1.ConditionStalled).Message {
		all = append(all, warningNews(stall))
	}
	step := causeOf(status, v1.ConditionReconciling)
	isNew := step.Message != causeOf(old, v1.ConditionReconciling).Message
	if isNew && slices.Contains(announcedSteps, step.Reason) {
		all = append(all, normalNews(step))
	}
	return all
}

// announcedFailures are the reasons of the conditions about backups that are events too.
var announcedFailures = []health.Reason{
	health.ReasonStorageFailing,
	health.ReasonVolumeFilling,
	health.ReasonDrillFailed,
}

// newsOfBackups goes by the reason alone, since the message changes with each error and size.
func newsOfBackups(old, status *v1.PostgresqlStatus) (all []news) {
	for _, kind := range []string{v1.ConditionArchiving, v1.ConditionDrillPassed} {
		why := causeOf(status, kind)
		if why.Reason != causeOf(old, kind).Reason && slices.Contains(announcedFailures, why.Reason) {
			all = append(all, warningNews(why))
		}
	}
	return all
}

// causeOf gives the zero value if the status has no such condition.
func causeOf(status *v1.PostgresqlStatus, kind string) health.Cause {
	condition := meta.FindStatusCondition(status.Conditions, kind)
	if condition == nil {
		return health.Cause{}
	}
	return health.Reason(condition.Reason).Because(condition.Message)
}

func newsOfRestore(old, present *v1.RestoreStatus) []news {
	if present == nil || present.Phase != v1.WorkFailed {
		return nil
	}
	alreadyTold := old != nil && old.Phase == v1.WorkFailed && old.Sequence == present.Sequence
	if alreadyTold {
		return nil
	}
	return []news{warningNews(health.ReasonRestoreFailed.Because(present.Message))}
}

// newsOfRequests tells whether each new request was accepted.
func newsOfRequests(old, status *v1.PostgresqlStatus, v *view) (all []news) {
	for _, request := range status.Requests {
		same := func(r v1.RequestStatus) bool { return r.Annotation == request.Annotation && r.Value == request.Value }
		if slices.ContainsFunc(old.Requests, same) {
			continue
		}
		message := request.Annotation + "=" + request.Value
		if request.Refused != "" {
			all = append(all, warningNews(health.ReasonRequestRefused.Because(message+": "+request.Refused)))
			continue
		}
		leader := v.leader()
		switchoverAhead := request.Annotation == v1.AnnotationSwitchover && status.Term == old.Term
		if switchoverAhead && leader != nil {
			message += unloggedLoss(leader)
		}
		all = append(all, normalNews(health.ReasonRequestAccepted.Because(message)))
	}
	return all
}

// newsOfNotices gives an event for each notice that has begun.
func newsOfNotices(old, present []v1.Notice) (all []news) {
	for _, notice := range present {
		why := health.Reason(notice.Reason).Because(notice.Message)
		switch {
		case slices.ContainsFunc(old, notice.SaysTheSame):
		// This stalls the cluster, which is an event already.
		case why.Reason.HoldsInitdbBack():
		// A table that fills and empties all day would crowd out the events that matter.
		// The event of a change of leader names the tables.
		case why.Reason == health.ReasonUnloggedTables:
		case notice.Warning:
			all = append(all, warningNews(why))
		default:
			all = append(all, normalNews(why))
		}
	}
	return all
}
