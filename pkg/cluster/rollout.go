package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

// nextStep hands the facts to package rollout, which decides. It notes the progress in the findings.
func nextStep(c build.Cluster, v *view, f *findings, image string, s size, now time.Time) rollout.Step {
	p := c.Postgresql
	facts := func(m *member, inputs string) *rollout.Member {
		var newStorage string
		if !f.storage.held.Found() {
			newStorage = whyStorageIsOutdated(c, m)
		}
		pod := podFacts(m, inputs, image)
		hasNeedlessVolume := m.pod != nil && mountsWAL(m.pod) && p.Spec.Storage.WAL == nil && !m.keepsWALApart()
		pod.Outdated = pod.Outdated || hasNeedlessVolume
		return &rollout.Member{
			NewStorage:   newStorage,
			Name:         m.name,
			Pod:          pod,
			Report:       m.report,
			Healthy:      v.healthy(m),
			MayLead:      mayLead(p, m),
			RestartAsked: v.restartAsked(m),
			Run:          m.run(),
			LastCrash:    m.lastCrash(),
			CannotRun:    m.observed().CannotRun(),
		}
	}
	cluster := &rollout.Cluster{
		Spec:       &p.Spec,
		Replicas:   s.replicas,
		Arbiter:    facts(&v.arbiter, f.arbiterInputs),
		AgentImage: image,
		Revision:   f.revision,
		Restoring:  restoring(f.restore),
		Replacing:  v.operations.replaces(),
	}
	leader := v.leader()
	for ordinal := range v.members {
		m := &v.members[(int(v.firstServing())+ordinal)%len(v.members)]
		cluster.Members = append(cluster.Members, facts(m, f.inputs))
		if m == leader {
			cluster.Leader = cluster.Members[ordinal]
		}
	}
	cluster.Progress = rollout.Advance(p.Status.Rollout, cluster, now)
	f.rollout = cluster.Progress
	f.nextProof = cluster.NextProof(now)
	return rollout.Next(cluster, now)
}

// run gives a short digest, since a person who reads status has no use for its parts.
func (m *member) run() string {
	if m.pod == nil {
		return ""
	}
	var postmaster string
	if m.report != nil {
		postmaster = m.report.Started
	}
	sum := sha256.Sum256(fmt.Appendln(nil, m.pod.UID, agentImage(m.pod), postmaster))
	return hex.EncodeToString(sum[:6])
}

func (m *member) lastCrash() health.Crash {
	if m.pod == nil {
		return health.Crash{}
	}
	return m.observed().LastCrash(m.pod.Annotations[replacedAgentAnnotation])
}

func podFacts(m *member, inputs, image string) rollout.Pod {
	if m.pod == nil {
		return rollout.Pod{}
	}
	status := &m.pod.Status
	hasImage := agentImage(m.pod) == image
	return rollout.Pod{
		UID:           m.pod.UID,
		Exists:        true,
		Pending:       status.Phase == corev1.PodPending,
		Ready:         slices.ContainsFunc(status.Conditions, isReadyCondition),
		Terminating:   m.pod.DeletionTimestamp != nil,
		Outdated:      m.outdated(inputs),
		AgentOutdated: !hasImage,
		AgentChanging: hasImage && !runsAgent(m.pod),
		AgentRuns:     running(status.InitContainerStatuses, layout.AgentContainer),
		PostgresRuns:  running(status.ContainerStatuses, layout.PostgresContainer),
	}
}

func isReadyCondition(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
}

func running(statuses []corev1.ContainerStatus, name string) bool {
	return slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		return s.Name == name && s.State.Running != nil
	})
}

// sortsLike reports whether the member can take over from another with no new harm to indexes.
func (m *member) sortsLike(other *member) bool { return rollout.SortsLike(m.report, other.report) }

// unloggedLoss is what to add to a message that announces a change of leader.
func unloggedLoss(leader *member) string { return rollout.UnloggedLoss(leader.report) }

// takeStep does the steps that act on a pod. The others travel in the desired state.
func (p *pass) takeStep(ctx context.Context, step rollout.Step) error {
	p.comeBack(step.Until)
	switch step.Act {
	case rollout.ReplacePod:
		return p.replacePod(ctx, p.view.named(step.Member.Name))
	case rollout.ReplaceAgent:
		return p.changeAgent(ctx, p.view.named(step.Member.Name).pod)
	}
	return nil
}

func (p *pass) replacePod(ctx context.Context, m *member) error {
	set := p.view.set
	if m.arbiter {
		set = p.view.arbiterSet
	}
	// A pod made from the StatefulSet's old template would only be replaced again.
	if set.Status.ObservedGeneration < set.Generation {
		return nil
	}
	options := []client.DeleteOption{client.Preconditions{UID: &m.pod.UID, ResourceVersion: &m.pod.ResourceVersion}}
	if !m.arbiter {
		// The pod has the period of the spec and the release that it was made from.
		options = append(options, client.GracePeriodSeconds(p.Spec.Pod.GracePeriodSeconds()))
	}
	return p.client.Delete(ctx, m.pod, options...)
}
