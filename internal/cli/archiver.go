package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/scratchpod"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// runningMember names a pod whose agent runs, if there is one.
func (k *Kubernetes) runningMember(ctx context.Context, p *v1.Postgresql) string {
	pods := k.memberPods(ctx, p)
	agentRuns := func(c corev1.ContainerStatus) bool {
		return c.Name == layout.AgentContainer && c.State.Running != nil
	}
	var unready string
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		pod := pods[name]
		hasAgent := name != p.ArbiterName() && slices.ContainsFunc(pod.Status.InitContainerStatuses, agentRuns)
		switch {
		case !hasAgent || pod.DeletionTimestamp != nil:
		case health.IsReady(pod):
			return name
		default:
			// Its node may be lost.
			unready = name
		}
	}
	return unready
}

// runArchiver has a container do a job, which ends if this process does.
func (k *Kubernetes) runArchiver(ctx context.Context, pod, container string, j job.Job, tell func(job.Event)) error {
	command := []string{layout.Archiver, "work"}
	executor, err := k.executor(pod, container, command, false)
	if err != nil {
		return err
	}
	return converseInPod(ctx, executor, pod, j, tell)
}

func converseInPod(
	ctx context.Context, executor remotecommand.Executor, pod string, j job.Job, tell func(job.Event),
) error {
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	var stderr bytes.Buffer
	ended := make(chan error, 1)
	go func() {
		streams := remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr}
		ended <- executor.StreamWithContext(ctx, streams)
		// The executor still reads its input, and prints an error at anything but a plain end.
		input.Close()
		stdout.Close()
	}()
	failure := job.Converse(input, output, j, tell)
	input.Close()
	output.Close()
	err := <-ended
	if failure != nil || err == nil || ctx.Err() != nil {
		return cmp.Or(failure, ctx.Err())
	}
	return explainExec(fmt.Errorf("run the archiver in %s: %w %.1000s", pod, err, oneLine(stderr.String())))
}

// dumpInPod makes a pod like a drill's. If this process dies, the pod stops, and the next dump deletes it.
func (k *Kubernetes) dumpInPod(
	ctx context.Context, t *Terminal, p *v1.Postgresql, j job.Job, tell func(job.Event),
) error {
	version := cmp.Or(p.Status.Version, p.Spec.Version)
	if upgrade := p.Status.Upgrade; upgrade != nil && upgrade.BothImages {
		version = upgrade.To.Version
	}
	if j.Site.Version != int(version) {
		return fmt.Errorf("the backup is of PostgreSQL %d, and the cluster's pods have %d; "+
			"to dump it on this machine, give --file or --location", j.Site.Version, version)
	}
	sets := k.objects(appsv1.SchemeGroupVersion.WithResource("statefulsets"))
	members, err := asTyped[appsv1.StatefulSet](sets.Get(ctx, k.Name, metav1.GetOptions{}))
	if err != nil {
		return err
	}
	k.deleteEndedDumps(ctx)
	pod := scratchpod.Of(members, layout.DumpComponent)
	pod.GenerateName = k.Name + "-dump-"
	pod.Annotations = p.Spec.Pod.Annotations
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: v1.GroupVersion.String(), Kind: v1.Kind, Name: p.Name, UID: p.UID},
	}
	pod, err = k.core.Pods(k.namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() {
		if err := k.deletePod(context.WithoutCancel(ctx), pod.Name); err != nil {
			fmt.Fprintf(t.Err, "The pod %s, which has a copy of the data, is left: %v\n", pod.Name, err)
		}
	}()
	if err := k.awaitPod(ctx, t, pod.Name); err != nil {
		return err
	}
	j.Site.DataDir, j.Site.RunDir = layout.DataDir+"/pgdata", layout.RunDir
	return k.runArchiver(ctx, pod.Name, layout.DumpComponent, j, tell)
}

func (k *Kubernetes) deletePod(ctx context.Context, name string) error {
	return k.core.Pods(k.namespace).Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))})
}

func podEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (k *Kubernetes) deleteEndedDumps(ctx context.Context) {
	list, err := k.core.Pods(k.namespace).List(ctx, k.ownObjects())
	if err != nil {
		return
	}
	for _, pod := range list.Items {
		if pod.Labels[v1.LabelComponent] == layout.DumpComponent && podEnded(&pod) {
			_ = k.deletePod(ctx, pod.Name) // another dump may have
		}
	}
}

func (k *Kubernetes) awaitPod(ctx context.Context, t *Terminal, name string) error {
	return poll(ctx, func() (bool, error) {
		pod, err := k.core.Pods(k.namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
			return false, err
		case err != nil:
			t.progress(err.Error())
			return false, nil
		case podEnded(pod):
			why := cmp.Or(pod.Status.Message, string(pod.Status.Phase))
			return false, fmt.Errorf("the pod %s has ended: %s", name, why)
		}
		step := "waiting for the pod " + name
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Message != "" {
				step += ": " + condition.Message
			}
		}
		t.progress(step)
		return pod.Status.Phase == corev1.PodRunning, nil
	})
}
