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

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// drillLimit ends a drill that hangs, or whose pod cannot be placed.
const drillLimit = 24 * time.Hour

// drillOrder is read by the drill's pod, and by the agents for their metrics.
func drillOrder(p *v1.Postgresql, storages []v1.StorageStatus) (order desired.Drill) {
	if p.Spec.Backup == nil || p.Spec.Backup.Drill == nil {
		return order
	}
	spec, status := p.Spec.Backup.Drill, cmp.Or(p.Status.Drill, &v1.DrillStatus{})
	order = desired.Drill{
		Storage: p.Spec.Backup.StorageName(spec.Storage), Query: spec.Query, Database: cmp.Or(spec.Database, append(slices.Clone(p.Spec.Databases), v1.Database{Name: "postgres"})[0].Name),
		Verified: status.Backup, Succeeded: timeOf(status.LastSuccess).UTC(), Took: cmp.Or(status.Duration, &metav1.Duration{}).Duration,
	}
	for _, s := range storages {
		if s.Name == order.Storage && s.Restorable != nil {
			order.Archive = s.Archive
		}
	}
	return order
}

// tendDrill starts the drill's pod when it is due, and deletes it once its result
// has reached status.
func (p *pass) tendDrill(ctx context.Context, order desired.Drill, now time.Time) error {
	pod := &corev1.Pod{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: layout.Drill(p.Name)}, pod); client.IgnoreNotFound(err) != nil {
		return err
	}
	status, standing := cmp.Or(p.Status.Drill.DeepCopy(), &v1.DrillStatus{}), p.standingOf(pod)
	if p.findings.drill = status; order.Storage == "" {
		p.findings.drill = nil
	}
	switch {
	case standing == ours && (order.Storage == "" || !timeOf(status.LastEnded).Before(pod.CreationTimestamp.Time)):
		return client.IgnoreNotFound(p.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
	case standing == ours:
		judgeDrill(status, pod, now)
		p.comeBack(pod.CreationTimestamp.Add(drillLimit))
	case standing != absent || order.Archive == "" || p.Spec.Hibernate:
	case status.LastStarted != nil && p.Spec.Backup.Drill.Cron.Next(status.LastStarted.Time).After(now):
		p.comeBack(p.Spec.Backup.Drill.Cron.Next(status.LastStarted.Time))
	case !stamp(now).After(timeOf(status.LastEnded)):
		p.comeBack(now.Add(time.Second))
	default:
		want := p.DrillPod()
		if err := client.IgnoreAlreadyExists(p.client.Create(ctx, want)); !p.refused(want, err) {
			return err
		}
	}
	return nil
}

func judgeDrill(status *v1.DrillStatus, pod *corev1.Pod, now time.Time) {
	status.LastStarted = &pod.CreationTimestamp
	ended := stamp(slices.MaxFunc([]time.Time{now, pod.CreationTimestamp.Time}, time.Time.Compare))
	for _, container := range pod.Status.ContainerStatuses {
		if exit := container.State.Terminated; exit != nil {
			var work report.Work
			_ = json.Unmarshal([]byte(exit.Message), &work)
			if status.LastEnded, status.Failure = ended, cmp.Or(work.Failure, "its container ended: "+exit.Reason); exit.ExitCode == 0 && work.Backup != nil {
				status.Failure, status.LastSuccess, status.Backup = "", ended, work.Backup.ID
				status.Duration = &metav1.Duration{Duration: max(exit.FinishedAt.Sub(exit.StartedAt.Time), time.Second)}
			}
			return
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		status.LastEnded, status.Failure = ended, "its pod failed: "+pod.Status.Message
	} else if now.Sub(pod.CreationTimestamp.Time) >= drillLimit {
		status.LastEnded, status.Failure = ended, "it did not end within a day"
	}
}
