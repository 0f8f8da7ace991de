package cluster

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// news is an event.
type news struct {
	kind string
	health.Cause
}

// announcedSteps are the reasons of the condition Reconciling that are events too.
var announcedSteps = []string{
	"ReplacingPod", "ReplacingAgent", "Restarting", "ScalingDown", "WaitingForWindow", string(report.CollationMismatch),
}

// newsBetween gives the events for a change of status, so that each is told once.
func newsBetween(old, status *v1.PostgresqlStatus, v *view) (all []news) {
	if leader := v.leader(); leader != nil && (old.Leader != status.Leader || old.Term != status.Term) {
		if e := leader.report.Leading.Election; e != nil {
			n := news{corev1.EventTypeWarning, health.ReasonFailover.Because(fmt.Sprintf("%s took over from %s in term %d (%s), in %s",
				e.To, e.From, e.Term, e.Cause, (e.Detect + e.Fence + e.Choose + e.Promote).Round(time.Millisecond)))}
			if cause := ha.Cause(e.Cause); cause == ha.CauseSwitchover || cause == ha.CauseRestore || cause == ha.CausePromotion {
				n.kind, n.Reason = corev1.EventTypeNormal, health.Reason(e.Cause)
			}
			if e.MayHaveLost != "" {
				n.Message += "; it may have lost " + e.MayHaveLost
			}
			if e.Emptied != "" {
				n.kind = corev1.EventTypeWarning
				n.Message += "; these unlogged tables were emptied: " + e.Emptied
			}
			all = append(all, n)
		}
	}
	for _, kind := range []string{v1.ConditionStalled, v1.ConditionReconciling} {
		was, is := meta.FindStatusCondition(old.Conditions, kind), meta.FindStatusCondition(status.Conditions, kind)
		switch {
		case is == nil || was != nil && was.Message == is.Message:
		case kind == v1.ConditionStalled:
			all = append(all, news{corev1.EventTypeWarning, health.Reason(is.Reason).Because(is.Message)})
		case slices.Contains(announcedSteps, is.Reason):
			all = append(all, news{corev1.EventTypeNormal, health.Reason(is.Reason).Because(is.Message)})
		}
	}
	for _, kind := range []string{v1.ConditionArchiving, v1.ConditionDrillPassed} {
		was, is := meta.FindStatusCondition(old.Conditions, kind), meta.FindStatusCondition(status.Conditions, kind)
		if is != nil && (was == nil || was.Reason != is.Reason) && slices.Contains([]string{"StorageFailing", "VolumeFilling", "DrillFailed"}, is.Reason) {
			all = append(all, news{corev1.EventTypeWarning, health.Reason(is.Reason).Because(is.Message)})
		}
	}
	if was, is := old.Restore, status.Restore; is != nil && is.Phase == v1.WorkFailed && (was == nil || was.Phase != is.Phase || was.Sequence != is.Sequence) {
		all = append(all, news{corev1.EventTypeWarning, health.ReasonRestoreFailed.Because(is.Message)})
	}
	for _, request := range status.Requests {
		said := request.Annotation + "=" + request.Value
		switch {
		case slices.ContainsFunc(old.Requests, func(r v1.RequestStatus) bool { return r.Annotation == request.Annotation && r.Value == request.Value }):
		case request.Refused != "":
			all = append(all, news{corev1.EventTypeWarning, health.ReasonRequestRefused.Because(said + ": " + request.Refused)})
		default:
			if leader := v.leader(); request.Annotation == v1.AnnotationSwitchover && leader != nil && status.Term == old.Term {
				said += unloggedLoss(leader)
			}
			all = append(all, news{corev1.EventTypeNormal, health.ReasonRequestAccepted.Because(said)})
		}
	}
	// A table that fills and empties all day would crowd out the events that matter.
	// The event of a change of leader names the tables.
	isUnlogged := func(n v1.Notice) bool { return n.Reason == string(report.UnloggedTables) }
	notices := slices.DeleteFunc(slices.Clone(status.Notices), isUnlogged)
	return append(all, newsOfNotices(old.Notices, notices)...)
}
