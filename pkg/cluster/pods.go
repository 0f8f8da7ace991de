package cluster

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// takeStep does the steps that act on a pod. The others travel in the desired state.
func (p *pass) takeStep(ctx context.Context) error {
	step := p.findings.step
	p.comeBack(step.until)
	switch step.act {
	case replacePod:
		// A pod made from the StatefulSet's old template would only be replaced again.
		set := p.view.set
		if step.member.arbiter {
			set = p.view.arbiterSet
		}
		if set.Status.ObservedGeneration < set.Generation {
			return nil
		}
		pod := step.member.pod
		return p.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	case replaceAgent:
		return p.changeAgent(ctx, step.member.pod)
	}
	return nil
}

// labelPods steers the standbys' Service. It waits for the write Service to be
// right: kube-proxy would hold that change back a second behind this one.
func (p *pass) labelPods(ctx context.Context) (err error) {
	leader := p.view.leader()
	if leader == nil || !leader.report.Leading.Published {
		return nil
	}
	for i := range p.view.members {
		m := &p.view.members[i]
		var role report.Role
		if m == leader {
			role = report.Primary
		} else if m.report != nil && p.view.asStandby(m).Streaming {
			role = report.Standby
		}
		if m.pod == nil || m.pod.DeletionTimestamp != nil || m.pod.Labels[v1.LabelRole] == string(role) {
			continue
		}
		pod := m.pod.DeepCopy()
		if pod.Labels[v1.LabelRole] = string(role); role == "" {
			delete(pod.Labels, v1.LabelRole)
		}
		err = errors.Join(err, client.IgnoreNotFound(p.client.Patch(ctx, pod, client.MergeFrom(m.pod))))
	}
	return err
}
