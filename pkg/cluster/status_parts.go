package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// podTrouble says why a pod does not run, if it is known.
func podTrouble(m *member) health.Cause {
	switch {
	case m.pod == nil:
		return health.ReasonPodMissing.Because("it has no pod; if that lasts, the StatefulSet's events say why")
	case m.pod.DeletionTimestamp != nil:
		return health.ReasonPodTerminating.Because("its pod is being deleted")
	}
	for _, condition := range m.pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			for _, claim := range m.claims {
				if claim.Status.Phase != corev1.ClaimBound {
					return health.ReasonUnschedulable.Because("claim " + claim.Name + " is not bound: " + condition.Message)
				}
			}
			return health.ReasonUnschedulable.Because(condition.Message)
		}
	}
	for _, status := range slices.Concat(m.pod.Status.InitContainerStatuses, m.pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" {
			return health.ReasonContainerWaiting.Because("container " + status.Name + ": " + waiting.Reason + ": " + waiting.Message)
		}
	}
	if m.report == nil {
		return health.ReasonPodStarting.Because("its agent has not reported yet")
	}
	if m.report.Reason == "" && !m.ready() {
		return health.ReasonPodNotReady.Because("its pod is not ready")
	}
	return health.Cause{}
}

// describeExternal is describe for a server that runs elsewhere.
func describeExternal(p *v1.Postgresql, v *view, f *findings) v1.PostgresqlStatus {
	status := v1.PostgresqlStatus{
		ObservedGeneration: p.Generation, Requests: f.requests, Conditions: slices.Clone(p.Status.Conditions),
		UserFailures: failuresOf(v), Objects: describeObjects(v, f, health.Cause{}), Notices: describeNotices(v, f),
	}
	outcome := v.external
	for _, notice := range outcome.Notices {
		status.Notices = append(status.Notices, noticeStatus(notice))
	}
	var unready health.Cause
	switch untried := outcome.Trouble+outcome.Revision == ""; {
	case untried && f.obstacle.Reason != "":
		unready = f.obstacle
	case untried && p.Status.ObservedGeneration == p.Generation && meta.IsStatusConditionTrue(p.Status.Conditions, v1.ConditionReady):
		// A restart of the operator is no news.
		return p.Status
	case outcome.Trouble != "":
		unready = health.ReasonConnectionFailed.Because(strings.Join(strings.Fields(outcome.Trouble), " "))
	case untried || f.usersRevision != "" && outcome.Revision != f.usersRevision:
		unready = syncingUsers
	}
	stalled := cmp.Or(f.obstacle, needsAPerson(v, &status))
	setCondition(&status, v1.ConditionReady, unready, health.ReasonConnected.Because("the operator could connect to the server"))
	setProgress(&status, unready, stalled)
	switch {
	case stalled.Reason != "":
		status.Phase = v1.PhaseStalled
	case unready.Reason == "":
		status.Phase = v1.PhaseRunning
	case p.Status.Phase == "" || p.Status.Phase == v1.PhasePending:
		status.Phase = v1.PhasePending
	case unready == syncingUsers:
		status.Phase = v1.PhaseUpdating
	default:
		status.Phase = v1.PhaseUnavailable
	}
	return status
}

func describeDrill(status *v1.PostgresqlStatus) {
	var against health.Cause
	switch drill := status.Drill; {
	case drill == nil:
		meta.RemoveStatusCondition(&status.Conditions, v1.ConditionDrillPassed)
		return
	case drill.Failure != "":
		against = health.ReasonDrillFailed.Because(drill.Failure)
	case drill.LastSuccess == nil:
		against = health.ReasonNotRunYet.Because("no drill has ended yet")
	}
	setCondition(status, v1.ConditionDrillPassed, against, health.ReasonRestored.Because("the last drill restored the latest point"))
}

// awaitsSource says why a cluster that has no data yet does not run initdb, if it does not.
func awaitsSource(status *v1.PostgresqlStatus) health.Cause {
	for _, notice := range status.Notices {
		if keepsInitdbBack(notice) {
			return health.Reason(notice.Reason).Because(notice.Message)
		}
	}
	return health.Cause{}
}

func keepsInitdbBack(notice v1.Notice) bool {
	reason := report.NoticeReason(notice.Reason)
	return reason == report.BackupsFound || reason == report.StorageUnreadable
}

// sourceMismatch gives the choices while members withhold their data.
func sourceMismatch(p *v1.Postgresql, v *view, origin v1.OriginStatus) health.Cause {
	withholds := func(m *member) bool { return m.report != nil && m.report.Reason == string(ha.ReasonSourceMismatch) }
	// A member's report lags behind a spec that has just been mended.
	if sourceFits(p, origin) || !slices.ContainsFunc(v.all(), withholds) {
		return health.Cause{}
	}
	asked := describeSource(p)
	if p.Spec.Source.Standby {
		asked = "a standby cluster, made from " + asked
	}
	found := "data of unknown origin"
	if origin.Source != "" {
		found = "data that began as " + origin.Source
	}

	return health.ReasonSourceMismatch.Because(fmt.Sprintf("spec.source asks for %s, "+
		"but the volumes that were kept hold %s, so no member serves. "+
		"To serve that data and take writes, remove spec.source; spec.restore can then take it back in time. "+
		"To discard it and use the source, delete this resource, its volumes and %s, and apply it again. "+
		"To keep both, apply this resource under another name, and if its source is a backup, have spec.source.backup.cluster "+
		"name the cluster that made that.", asked, found, recordObjects(p)))
}

// recordObjects names what must be deleted for a new cluster to be made under the resource's name.
func recordObjects(p *v1.Postgresql) string {
	objects := fmt.Sprintf("ConfigMaps %s and %s", layout.Record(p.Name), layout.Members(p.Name))
	if p.Spec.Store.Etcd != nil {
		objects += ", and the keys under " + build.EtcdPrefix(p) + " in etcd"
	}
	return objects
}

// volumesLost gives the choices while the record stands and no member has data.
func volumesLost(p *v1.Postgresql, v *view, restore *v1.RestoreStatus) health.Cause {
	if !slices.ContainsFunc(v.all(), seesNoData) || restoring(restore).Reason != "" {
		return health.Cause{}
	}
	return health.ReasonVolumesLost.Because(fmt.Sprintf("the record of an earlier cluster was kept, but every volume is empty, so neither initdb "+
		"nor spec.source is used. If the volumes cannot be brought back, take the latest backup with howdah restore %s --latest. "+
		"To begin anew or from spec.source, delete this resource and %s, and apply it again.", p.Name, recordObjects(p)))
}

func seesNoData(m *member) bool {
	return m.report != nil && m.report.Reason == string(ha.ReasonVolumesLost)
}
