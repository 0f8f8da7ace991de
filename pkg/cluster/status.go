package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// listLimit bounds the objects in status, which must fit in one object.
const listLimit = 100

// describe works a status out. It does no I/O.
func describe(p *v1.Postgresql, v *view, f *findings) v1.PostgresqlStatus {
	if p.Spec.External != nil {
		return describeExternal(p, v, f)
	}
	status := v1.PostgresqlStatus{
		ObservedGeneration: p.Generation, Term: p.Status.Term, Requests: f.requests, UserFailures: failuresOf(v),
		Storages: f.storages, Drill: f.drill, Restore: f.restore, Notices: describeNotices(v, f), Origin: &f.origin,
		Selector: labels.Set(build.Selector(p.Name)).String(), Conditions: slices.Clone(p.Status.Conditions),
	}
	if v.newest != nil {
		status.Term = int64(v.newest.Term)
	}
	if leader := v.leader(); leader != nil {
		status.Leader = leader.name
	}
	describeMembers(&status, p, v, f)
	unready, incomplete := whyNotReady(p, v, f, &status), whyIncomplete(p, v, &status)
	stalled := cmp.Or(
		sourceMismatch(p, v, f.origin), f.obstacle, volumesLost(p, v, f.restore), awaitsSource(&status), needsAPerson(v, &status))
	status.Objects = describeObjects(v, f, incomplete)

	var busy health.Cause
	if !p.Spec.Hibernate || status.Instances > 0 {
		busy = cmp.Or(restoring(f.restore), f.step.Cause, unready, incomplete, settingsOnTheirWay(v, f), f.poolers, f.pending)
	}
	serving := health.ReasonServing.Because(status.Leader + " takes writes")
	if v.newest != nil && v.newest.Follows {
		serving = health.ReasonFollowing.Because(status.Leader + " takes reads, as a standby of the source")
	}
	setCondition(&status, v1.ConditionReady, unready, serving)
	describeArchiving(&status, p, v)
	describeDrill(&status)
	setCondition(&status, v1.ConditionReplicasReady, incomplete, health.ReasonAllStreaming.Because("every member is up"))
	setProgress(&status, busy, stalled)

	switch {
	case stalled.Reason != "":
		status.Phase = v1.PhaseStalled
	case p.Spec.Hibernate:
		status.Phase = v1.PhaseHibernated
	case unready.Reason != "" && (status.Term == 0 || p.Status.Phase == v1.PhasePending):
		status.Phase = v1.PhasePending
	case unready.Reason != "" && unready != syncingUsers:
		status.Phase = v1.PhaseUnavailable
	case f.step.Reason == "" && incomplete.Reason != "":
		status.Phase = v1.PhaseDegraded
	case busy.Reason != "":
		status.Phase = v1.PhaseUpdating
	default:
		status.Phase = v1.PhaseRunning
	}
	return status
}

func restoring(restore *v1.RestoreStatus) health.Cause {
	if restore == nil || restore.Phase != v1.WorkRunning {
		return health.Cause{}
	}
	return health.ReasonRestoring.Because(restore.Member + " is restoring the cluster in place")
}

var syncingUsers = health.ReasonSyncingUsers.Because("users and databases are being put in place")

// setCondition makes a condition true unless there is something against it.
func setCondition(status *v1.PostgresqlStatus, kind string, against, otherwise health.Cause) {
	holds, why := metav1.ConditionTrue, otherwise
	if against.Reason != "" {
		holds, why = metav1.ConditionFalse, against
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kind, Status: holds, Reason: string(why.Reason), Message: shorten(why.Message, 4000), ObservedGeneration: status.ObservedGeneration,
	})
}

// setProgress sets at most one of two conditions whose mere presence is a sign to Flux and its like.
func setProgress(status *v1.PostgresqlStatus, busy, stalled health.Cause) {
	if stalled.Reason != "" {
		busy = health.Cause{}
	}
	for kind, why := range map[string]health.Cause{v1.ConditionReconciling: busy, v1.ConditionStalled: stalled} {
		if why.Reason == "" {
			meta.RemoveStatusCondition(&status.Conditions, kind)
		} else {
			setCondition(status, kind, health.Cause{}, why)
		}
	}
}

func failuresOf(v *view) (all []v1.UserFailure) {
	_, failures := v.synced()
	for _, failure := range failures {
		all = append(all, v1.UserFailure{Kind: string(failure.Kind), Name: failure.Name, Message: failure.Message})
	}
	return all
}

func describeMembers(status *v1.PostgresqlStatus, p *v1.Postgresql, v *view, f *findings) {
	var standbys []string
	for _, m := range v.all() {
		if m.pod == nil && (!slices.Contains(v.wanted(p), m) || p.Spec.Hibernate) {
			continue
		}
		standby, why := v.asStandby(m), podTrouble(m)
		entry := v1.MemberStatus{Name: m.name, Role: "unknown", Streaming: standby.Streaming, Voter: standby.Voter, Outdated: m.outdated(f.inputs)}
		if entry.Arbiter = m.arbiter; m.arbiter {
			entry.Outdated = m.outdated(f.arbiterInputs)
		} else if m.pod != nil {
			status.Instances++
		}
		if m.pod != nil {
			entry.Node = m.pod.Spec.NodeName
		}
		// What a member last said is void if the leader knows better.
		if r := m.report; r != nil && r.Term == v.newest.Term && (r.Role != report.Primary || m == v.leader()) && (!r.Streaming || standby.Streaming || m == v.leader()) {
			entry.Role, entry.PendingRestart, why = string(r.Role), r.PendingRestart, cmp.Or(why, health.Reason(r.Reason).Because(r.Message))
		} else if r != nil {
			why = cmp.Or(why, health.ReasonNotHeard.Because("its last report is out of date"))
		}
		entry.Reason, entry.Message = string(why.Reason), shorten(why.Message, 1000)
		if standby.Streaming && v.newest.Follows {
			standbys = append(standbys, m.name)
		} else if standby.Streaming {
			entry.LagBytes = &standby.LagBytes
			standbys = append(standbys, fmt.Sprintf("%s(lag=%s)", m.name, resource.NewQuantity(standby.LagBytes, resource.BinarySI)))
		} else if m != v.leader() {
			standbys = append(standbys, fmt.Sprintf("%s(%s)", m.name, cmp.Or(entry.Reason, entry.Role)))
		}
		status.Members = append(status.Members, entry)
	}
	status.Standbys = strings.Join(standbys, ",")
}

func memberCause(m v1.MemberStatus) health.Cause {
	return health.Reason(cmp.Or(m.Reason, "NotStreaming")).Because(m.Name + ": " + cmp.Or(m.Message, "it is not a streaming voter yet"))
}

func whyNotReady(p *v1.Postgresql, v *view, f *findings, status *v1.PostgresqlStatus) health.Cause {
	leader := v.leader()
	switch {
	case p.Spec.Hibernate && f.inputs != "":
		return health.ReasonHibernated.Because("spec.hibernate is set")
	case leader == nil && v.set == nil && f.obstacle.Reason != "":
		return f.obstacle
	case leader == nil:
		// A member that runs knows more than one that does not.
		why := health.ReasonNoLeader.Because("no member is the primary")
		for _, m := range slices.Backward(status.Members) {
			if m.Reason != "" && (m.Role != "unknown" || why.Reason == health.ReasonNoLeader) {
				why = memberCause(m)
			}
		}
		for _, m := range v.members {
			if m.report != nil && !m.report.Born && m.report.Seed.Step != "" {
				why = health.ReasonCopyingSource.Because(m.name + ": " + m.report.Message)
			}
		}
		return why
	}
	switch leading := leader.report.Leading; {
	case leader.report.Follows && (p.Spec.Source == nil || !p.Spec.Source.Standby) && f.inputs != "":
		return health.ReasonPromoting.Because(cmp.Or(leader.report.Message, "taking the source's last WAL"))
	case leader.report.Follows && leading.Published:
		// Users cannot be synced until the cluster is promoted.
	case !leading.Commits && !leader.report.Follows:
		return health.ReasonWaitingForStandbys.Because("commits wait, because too few standbys are connected")
	case !leading.Published:
		return health.ReasonNotPublished.Because("the write Service does not point at " + leader.name + " yet")
	case leading.UsersRevision == "" || f.revision != "" && leading.UsersRevision != f.usersRevision:
		return syncingUsers
	case f.withoutPassword:
		return f.obstacle
	case len(status.UserFailures) > 0:
		return failureCause(status.UserFailures[0])
	}
	return health.Cause{}
}

func failureCause(f v1.UserFailure) health.Cause {
	return health.ReasonUsersFailed.Because(fmt.Sprintf("%s %q: %s", f.Kind, f.Name, f.Message))
}

func whyIncomplete(p *v1.Postgresql, v *view, status *v1.PostgresqlStatus) health.Cause {
	switch {
	case v.set == nil:
		return health.ReasonStatefulSetMissing.Because("there is no StatefulSet")
	case p.Spec.Hibernate:
		return health.ReasonHibernated.Because("spec.hibernate is set")
	}
	for _, m := range status.Members {
		if !slices.Contains(v.wanted(p), v.named(m.Name)) {
			return health.ReasonScalingDown.Because(m.Name + " is yet to be removed")
		} else if !v.healthy(v.named(m.Name)) {
			return memberCause(m)
		}
	}
	if ready := v.set.Status.ReadyReplicas; ready < p.Spec.Instances {
		return health.ReasonPodsNotReady.Because(fmt.Sprintf("the StatefulSet has %d of %d pods ready", ready, p.Spec.Instances))
	}
	return health.Cause{}
}

func needsAPerson(v *view, status *v1.PostgresqlStatus) health.Cause {
	for _, m := range v.all() {
		switch r := m.report; {
		case r == nil:
		case r.Rejected != "":
			return health.ReasonSettingsRejected.Because(m.name + ": " + r.Rejected)
		case r.Reason == string(ha.ReasonForeignData) || r.Reason == string(ha.ReasonForeignRecord):
			return health.Reason(r.Reason).Because(m.name + ": " + r.Message)
		case r.Seed.Failure != "" && !v.newest.Born && !slices.ContainsFunc(v.members[:], func(m member) bool { return m.report != nil && m.report.Seed.Step != "" }):
			return health.ReasonSourceFailed.Because(m.name + ": " + r.Seed.Failure)
		}
	}
	if len(status.UserFailures) > 0 {
		return failureCause(status.UserFailures[0])
	}
	return health.Cause{}
}

func settingsOnTheirWay(v *view, f *findings) health.Cause {
	for _, m := range v.members {
		if m.report != nil && m.report.Revision != f.revision {
			return health.ReasonApplyingSettings.Because(m.name + " has yet to take the settings")
		}
	}
	for _, object := range f.objects {
		if object.State == v1.ObjectResizing || object.State == v1.ObjectTerminating {
			return health.Reason(object.State).Because(strings.TrimSuffix(object.Kind+" "+object.Name+": "+object.Message, ": "))
		}
	}
	return health.Cause{}
}

// describeObjects puts those that need attention first.
func describeObjects(v *view, f *findings, incomplete health.Cause) []v1.ObjectStatus {
	objects := slices.Clone(f.objects)
	if v.set != nil && !slices.ContainsFunc(objects, func(o v1.ObjectStatus) bool { return o.Kind == "StatefulSet" && o.Name == v.set.Name }) {
		set := v1.ObjectStatus{Kind: "StatefulSet", Name: v.set.Name, State: v1.ObjectReady}
		if incomplete.Reason != "" && incomplete.Reason != health.ReasonHibernated {
			set.State = v1.ObjectPending
		}
		objects = append(objects, set)
	}
	rank := func(o v1.ObjectStatus) string {
		return fmt.Sprint(o.State == v1.ObjectReady, o.Kind == "Secret", o.Kind, o.Name)
	}
	slices.SortFunc(objects, func(a, b v1.ObjectStatus) int { return strings.Compare(rank(a), rank(b)) })
	return objects[:min(len(objects), listLimit)]
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-3], "") + "..."
}
