package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// drillLimit ends a drill whose pod does not run. One that runs ends itself if it makes no progress.
const drillLimit = 24 * time.Hour

// drillOrder is read by the drill's pod, and by the agents for their metrics.
func drillOrder(p *v1.Postgresql, storages []v1.StorageStatus) desired.Drill {
	if p.Spec.Backup == nil || p.Spec.Backup.Drill == nil {
		return desired.Drill{}
	}
	plan, status := compile.Plan(&p.Spec).Drill, cmp.Or(p.Status.Drill, &v1.DrillStatus{})
	order := desired.Drill{
		Storage:   plan.Storage,
		Query:     plan.Query,
		Database:  plan.Database,
		Verified:  status.Backup,
		Succeeded: timeOf(status.LastSuccess).UTC(),
		Took:      cmp.Or(status.Duration, &metav1.Duration{}).Duration,
	}
	if status.Failure != "" {
		order.Failed = timeOf(status.LastEnded).UTC()
	}
	for _, s := range storages {
		if s.Name == order.Storage && s.Restorable != nil {
			order.Archive = s.Archive
		}
	}
	return order
}

// reconcileDrill starts the drill's pod when it is due, and deletes it once its result
// has reached status.
func (p *pass) reconcileDrill(ctx context.Context, order desired.Drill) error {
	pod := &corev1.Pod{}
	if err := p.getCached(ctx, layout.Drill(p.Name), pod); err != nil {
		return err
	}
	status := cmp.Or(p.Status.Drill.DeepCopy(), &v1.DrillStatus{})
	wanted := order.Storage != ""
	p.findings.drill = nil
	if wanted {
		p.findings.drill = status
	}

	ownership := p.ownershipOf(pod)
	if ownership == ours {
		resultIsStored := !timeOf(status.LastEnded).Before(pod.CreationTimestamp.Time)
		if !wanted || resultIsStored {
			return p.deleteExactly(ctx, pod)
		}
		recordDrill(status, pod, p.now)
		if !drillRuns(pod) {
			p.comeBack(pod.CreationTimestamp.Add(drillLimit))
		}
		return nil
	}
	if ownership != absent || order.Archive == "" || p.Spec.Hibernate {
		return nil
	}
	if due := nextDrill(p.Spec.Backup.Drill, status, p.now); due.After(p.now) {
		p.comeBack(due)
		return nil
	}
	want := p.DrillPod()
	return p.unlessRefused(want, client.IgnoreAlreadyExists(p.client.Create(ctx, want)))
}

// nextDrill gives now if a drill is due, and otherwise when to look again.
func nextDrill(spec *v1.Drill, status *v1.DrillStatus, now time.Time) time.Time {
	if status.LastStarted != nil {
		if scheduled := spec.Cron.Next(status.LastStarted.Time); scheduled.After(now) {
			return scheduled
		}
	}
	// Times are kept in whole seconds. A pod that was made in the second in which the last
	// drill ended would be taken for that one's.
	if !stamp(now).After(timeOf(status.LastEnded)) {
		return now.Add(time.Second)
	}
	return now
}

// recordDrill puts into status what a drill's pod has come to.
func recordDrill(status *v1.DrillStatus, pod *corev1.Pod, now time.Time) {
	started := pod.CreationTimestamp
	status.LastStarted = &started
	// The API server's clock may be ahead of the operator's.
	ended := stamp(slices.MaxFunc([]time.Time{now, started.Time}, time.Time.Compare))
	switch exit := exitOf(pod); {
	case exit != nil:
		recordExit(status, exit, ended)
	case pod.Status.Phase == corev1.PodFailed:
		status.LastEnded, status.Failure = ended, "its pod failed: "+pod.Status.Message
	case !drillRuns(pod) && now.Sub(started.Time) >= drillLimit:
		status.LastEnded, status.Failure = ended, "its pod is not running, a day after it was made"
	}
}

// drillRuns is false for a pod on a lost node too, since Kubernetes evicts that.
func drillRuns(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

// exitOf is nil until a container of the pod has ended.
func exitOf(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Terminated != nil {
			return container.State.Terminated
		}
	}
	return nil
}

func recordExit(status *v1.DrillStatus, exit *corev1.ContainerStateTerminated, ended *metav1.Time) {
	status.LastEnded = ended
	var work report.Work
	// A container that was killed leaves no message.
	_ = json.Unmarshal([]byte(exit.Message), &work)
	if exit.ExitCode != 0 || work.Backup == nil {
		status.Failure = cmp.Or(work.Failure, "its container ended: "+exit.Reason)
		return
	}
	status.Failure = ""
	status.LastSuccess = ended
	status.Backup = work.Backup.ID
	status.Duration = &metav1.Duration{Duration: max(exit.FinishedAt.Sub(exit.StartedAt.Time), time.Second)}
}
