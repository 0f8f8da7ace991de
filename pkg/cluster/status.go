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
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// A status must fit in one object, so its lists and messages are bounded.
const (
	listLimit           = 100
	memberMessageLimit  = 1000
	storageMessageLimit = 1000
	noticeMessageLimit  = 2000
	conditionLimit      = 4000
)

// describe works a status out. Package health does the judging. It does no I/O.
func describe(p *v1.Postgresql, v *view, f *findings) v1.PostgresqlStatus {
	judged := health.Assess(forHealth(p, v, f))
	if judged.Unchanged {
		return p.Status
	}
	status := v1.PostgresqlStatus{
		ObservedGeneration: p.Generation,
		Phase:              judged.Phase,
		Conditions:         mergeConditions(p.Status.Conditions, judged.Conditions, p.Generation),
		UserFailures:       judged.UserFailures,
		Objects:            describeObjects(v, f.objects, judged.MembersMissing),
		Notices:            describeNotices(v, slices.Concat(f.notices, v.external.Notices)),
		Requests:           f.requests,
	}
	if p.Spec.External != nil {
		return status
	}
	status.Leader = judged.Leader
	status.Term = int64(judged.Term)
	status.Mode = v.modeInForce()
	status.Members = judged.Members
	for i := range status.Members {
		status.Members[i].Message = shorten(status.Members[i].Message, memberMessageLimit)
	}
	status.Standbys = describeStandbys(judged.Members, judged.Leader)
	status.Rollout = f.rollout
	status.Instances = countPods(v)
	status.Selector = labels.Set(build.Selector(p.Name)).String()
	status.Origin = &f.origin
	status.Source = describeLag(v, p.Status.Source)
	status.Storages = f.storages
	status.Drill = f.drill
	status.Restore = f.restore
	status.Version = f.version
	status.Upgrade = f.upgrade
	status.UpgradeCheck = f.check
	return status
}

// withMembersOf gives the last status, with what a later one says of the members and of being ready.
func withMembersOf(last, present *v1.PostgresqlStatus) v1.PostgresqlStatus {
	status := *last.DeepCopy()
	status.Phase = present.Phase
	status.Leader = present.Leader
	status.Term = present.Term
	status.Mode = present.Mode
	status.Members = present.Members
	status.Standbys = present.Standbys
	for _, condition := range present.Conditions {
		if condition.Type == v1.ConditionReady || condition.Type == v1.ConditionReplicasReady {
			meta.SetStatusCondition(&status.Conditions, condition)
		}
	}
	return status
}

// forHealth gives what the pass has seen and done as a plain value.
func forHealth(p *v1.Postgresql, v *view, f *findings) *health.Pass {
	var members []health.PodMember
	wanted := v.wanted(p)
	for _, m := range v.all() {
		inputs := f.inputs
		if m.arbiter {
			inputs = f.arbiterInputs
		}
		observed := m.observed()
		observed.Wanted = slices.Contains(wanted, m)
		observed.Outdated = m.outdated(inputs)
		members = append(members, observed)
	}
	return &health.Pass{
		Resource:    p,
		Members:     members,
		StatefulSet: v.set,
		Objects:     f.objects,
		External: health.ExternalServer{
			Trouble:  v.external.Trouble,
			Revision: v.external.Revision,
			Failures: v.external.Failures,
		},
		Drill:           f.drill,
		Restore:         f.restore,
		Revision:        f.revision,
		UsersRevision:   f.usersRevision,
		PodsDeclared:    f.inputs != "",
		PasswordMissing: f.withoutPassword,
		Obstacle:        f.obstacle,
		SourceMismatch:  sourceMismatch(p, v, f.origin),
		VolumesLost:     volumesLost(p, v, f.restore),
		Step:            f.step.Cause,
		Poolers:         f.poolers,
		Pending:         f.pending,
	}
}

// mergeConditions keeps the time of each condition's last transition, and any condition that is not Howdah's.
func mergeConditions(last, present []metav1.Condition, generation int64) []metav1.Condition {
	merged := slices.Clone(last)
	for _, kind := range health.ConditionTypes {
		condition := meta.FindStatusCondition(present, kind)
		if condition == nil {
			meta.RemoveStatusCondition(&merged, kind)
			continue
		}
		next := *condition
		next.ObservedGeneration = generation
		next.Message = shorten(next.Message, conditionLimit)
		meta.SetStatusCondition(&merged, next)
	}
	return merged
}

// describeStandbys gives a column for kubectl, such as "shop-1(lag=16Mi),shop-2(Cloning)".
func describeStandbys(members []v1.MemberStatus, leader string) string {
	var standbys []string
	for _, m := range members {
		switch {
		case m.LagBytes != nil:
			lag := resource.NewQuantity(*m.LagBytes, resource.BinarySI)
			standbys = append(standbys, fmt.Sprintf("%s(lag=%s)", m.Name, lag))
		// The lag of a standby cluster is in status.source.
		case m.Streaming:
			standbys = append(standbys, m.Name)
		case m.Name != leader:
			standbys = append(standbys, fmt.Sprintf("%s(%s)", m.Name, cmp.Or(m.Reason, m.Role)))
		}
	}
	return strings.Join(standbys, ",")
}

// describeLag is nil unless this is a standby cluster. While no member runs, it stays what it was.
func describeLag(v *view, last *v1.SourceStatus) *v1.SourceStatus {
	follows := last != nil
	if v.newest != nil {
		follows = v.newest.Follows && v.newest.Born
	}
	if !follows {
		return nil
	}
	leader := v.leaderReport()
	if leader == nil || leader.Leading.Source == nil {
		return &v1.SourceStatus{}
	}
	lag := leader.Leading.Source
	status := &v1.SourceStatus{
		LagBytes:        lag.Bytes,
		UnreceivedBytes: lag.UnreceivedBytes,
		Message:         shorten(lag.Failure, memberMessageLimit),
	}
	if lag.Seconds != nil {
		status.LagSeconds = new(int64(*lag.Seconds))
	}
	return status
}

// countPods leaves the arbiter out, as spec.instances does.
func countPods(v *view) (pods int32) {
	for i := range v.members {
		if v.members[i].pod != nil {
			pods++
		}
	}
	return pods
}

// describeObjects adds the StatefulSet to the objects of the pass, unless that has noted
// something about it. Those that need attention come first and the Secrets last, since there
// can be more Secrets than the list has room for.
func describeObjects(v *view, noted []v1.ObjectStatus, membersMissing bool) []v1.ObjectStatus {
	objects := slices.Clone(noted)
	if v.set != nil {
		set := v1.ObjectStatus{Kind: "StatefulSet", Name: v.set.Name, State: v1.ObjectReady}
		if membersMissing {
			set.State = v1.ObjectPending
		}
		isSet := func(o v1.ObjectStatus) bool { return o.Kind == set.Kind && o.Name == set.Name }
		if !slices.ContainsFunc(objects, isSet) {
			objects = append(objects, set)
		}
	}
	slices.SortFunc(objects, func(a, b v1.ObjectStatus) int {
		return cmp.Or(
			falseFirst(a.State == v1.ObjectReady, b.State == v1.ObjectReady),
			falseFirst(a.Kind == "Secret", b.Kind == "Secret"),
			strings.Compare(a.Kind+a.Name, b.Kind+b.Name),
		)
	})
	return objects[:min(len(objects), listLimit)]
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// shorten cuts a text to a number of bytes, and never in the middle of a character.
func shorten(text string, limit int) string {
	const ellipsis = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
