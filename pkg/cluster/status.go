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

	var busy cause
	if !p.Spec.Hibernate || status.Instances > 0 {
		busy = cmp.Or(restoring(f.restore), f.step.cause, unready, incomplete, settingsOnTheirWay(v, f), f.poolers, f.pending)
	}
	serving := cause{"Serving", status.Leader + " takes writes"}
	if v.newest != nil && v.newest.Follows {
		serving = cause{"Following", status.Leader + " takes reads, as a standby of the source"}
	}
	setCondition(&status, v1.ConditionReady, unready, serving)
	describeArchiving(&status, p, v)
	describeDrill(&status)
	setCondition(&status, v1.ConditionReplicasReady, incomplete, cause{"AllStreaming", "every member is up"})
	setProgress(&status, busy, stalled)

	switch {
	case stalled.reason != "":
		status.Phase = v1.PhaseStalled
	case p.Spec.Hibernate:
		status.Phase = v1.PhaseHibernated
	case unready.reason != "" && (status.Term == 0 || p.Status.Phase == v1.PhasePending):
		status.Phase = v1.PhasePending
	case unready.reason != "" && unready != syncingUsers:
		status.Phase = v1.PhaseUnavailable
	case f.step.reason == "" && incomplete.reason != "":
		status.Phase = v1.PhaseDegraded
	case busy.reason != "":
		status.Phase = v1.PhaseUpdating
	default:
		status.Phase = v1.PhaseRunning
	}
	return status
}

func restoring(restore *v1.RestoreStatus) cause {
	if restore == nil || restore.Phase != v1.WorkRunning {
		return cause{}
	}
	return cause{"Restoring", restore.Member + " is restoring the cluster in place"}
}

var syncingUsers = cause{"SyncingUsers", "users and databases are being put in place"}

// setCondition makes a condition true unless there is something against it.
func setCondition(status *v1.PostgresqlStatus, kind string, against, otherwise cause) {
	holds, why := metav1.ConditionTrue, otherwise
	if against.reason != "" {
		holds, why = metav1.ConditionFalse, against
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kind, Status: holds, Reason: why.reason, Message: shorten(why.message, 4000), ObservedGeneration: status.ObservedGeneration,
	})
}

// setProgress sets at most one of two conditions whose mere presence is a sign to Flux and its like.
func setProgress(status *v1.PostgresqlStatus, busy, stalled cause) {
	if stalled.reason != "" {
		busy = cause{}
	}
	for kind, why := range map[string]cause{v1.ConditionReconciling: busy, v1.ConditionStalled: stalled} {
		if why.reason == "" {
			meta.RemoveStatusCondition(&status.Conditions, kind)
		} else {
			setCondition(status, kind, cause{}, why)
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
			entry.Role, entry.PendingRestart, why = string(r.Role), r.PendingRestart, cmp.Or(why, cause{r.Reason, r.Message})
		} else if r != nil {
			why = cmp.Or(why, cause{"NotHeard", "its last report is out of date"})
		}
		entry.Reason, entry.Message = why.reason, shorten(why.message, 1000)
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

func memberCause(m v1.MemberStatus) cause {
	return cause{cmp.Or(m.Reason, "NotStreaming"), m.Name + ": " + cmp.Or(m.Message, "it is not a streaming voter yet")}
}

func whyNotReady(p *v1.Postgresql, v *view, f *findings, status *v1.PostgresqlStatus) cause {
	leader := v.leader()
	switch {
	case p.Spec.Hibernate && f.inputs != "":
		return cause{"Hibernated", "spec.hibernate is set"}
	case leader == nil && v.set == nil && f.obstacle.reason != "":
		return f.obstacle
	case leader == nil:
		// A member that runs knows more than one that does not.
		why := cause{"NoLeader", "no member is the primary"}
		for _, m := range slices.Backward(status.Members) {
			if m.Reason != "" && (m.Role != "unknown" || why.reason == "NoLeader") {
				why = memberCause(m)
			}
		}
		for _, m := range v.members {
			if m.report != nil && !m.report.Born && m.report.Seed.Step != "" {
				why = cause{"CopyingSource", m.name + ": " + m.report.Message}
			}
		}
		return why
	}
	switch leading := leader.report.Leading; {
	case leader.report.Follows && (p.Spec.Source == nil || !p.Spec.Source.Standby) && f.inputs != "":
		return cause{"Promoting", cmp.Or(leader.report.Message, "taking the source's last WAL")}
	case leader.report.Follows && leading.Published:
		// Users cannot be synced until the cluster is promoted.
	case !leading.Commits && !leader.report.Follows:
		return cause{"WaitingForStandbys", "commits wait, because too few standbys are connected"}
	case !leading.Published:
		return cause{"NotPublished", "the write Service does not point at " + leader.name + " yet"}
	case leading.UsersRevision == "" || f.revision != "" && leading.UsersRevision != f.usersRevision:
		return syncingUsers
	case f.withoutPassword:
		return f.obstacle
	case len(status.UserFailures) > 0:
		return failureCause(status.UserFailures[0])
	}
	return cause{}
}

func failureCause(f v1.UserFailure) cause {
	return cause{"UsersFailed", fmt.Sprintf("%s %q: %s", f.Kind, f.Name, f.Message)}
}

func whyIncomplete(p *v1.Postgresql, v *view, status *v1.PostgresqlStatus) cause {
	switch {
	case v.set == nil:
		return cause{"StatefulSetMissing", "there is no StatefulSet"}
	case p.Spec.Hibernate:
		return cause{"Hibernated", "spec.hibernate is set"}
	}
	for _, m := range status.Members {
		if !slices.Contains(v.wanted(p), v.named(m.Name)) {
			return cause{"ScalingDown", m.Name + " is yet to be removed"}
		} else if !v.healthy(v.named(m.Name)) {
			return memberCause(m)
		}
	}
	if ready := v.set.Status.ReadyReplicas; ready < p.Spec.Instances {
		return cause{"PodsNotReady", fmt.Sprintf("the StatefulSet has %d of %d pods ready", ready, p.Spec.Instances)}
	}
	return cause{}
}

func needsAPerson(v *view, status *v1.PostgresqlStatus) cause {
	for _, m := range v.all() {
		switch r := m.report; {
		case r == nil:
		case r.Rejected != "":
			return cause{"SettingsRejected", m.name + ": " + r.Rejected}
		case r.Reason == string(ha.ReasonForeignData) || r.Reason == string(ha.ReasonForeignRecord):
			return cause{r.Reason, m.name + ": " + r.Message}
		case r.Seed.Failure != "" && !v.newest.Born && !slices.ContainsFunc(v.members[:], func(m member) bool { return m.report != nil && m.report.Seed.Step != "" }):
			return cause{"SourceFailed", m.name + ": " + r.Seed.Failure}
		}
	}
	if len(status.UserFailures) > 0 {
		return failureCause(status.UserFailures[0])
	}
	return cause{}
}

func settingsOnTheirWay(v *view, f *findings) cause {
	for _, m := range v.members {
		if m.report != nil && m.report.Revision != f.revision {
			return cause{"ApplyingSettings", m.name + " has yet to take the settings"}
		}
	}
	for _, object := range f.objects {
		if object.State == v1.ObjectResizing || object.State == v1.ObjectTerminating {
			return cause{string(object.State), strings.TrimSuffix(object.Kind+" "+object.Name+": "+object.Message, ": ")}
		}
	}
	return cause{}
}

// describeObjects puts those that need attention first.
func describeObjects(v *view, f *findings, incomplete cause) []v1.ObjectStatus {
	objects := slices.Clone(f.objects)
	if v.set != nil && !slices.ContainsFunc(objects, func(o v1.ObjectStatus) bool { return o.Kind == "StatefulSet" && o.Name == v.set.Name }) {
		set := v1.ObjectStatus{Kind: "StatefulSet", Name: v.set.Name, State: v1.ObjectReady}
		if incomplete.reason != "" && incomplete.reason != "Hibernated" {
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
