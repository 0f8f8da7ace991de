package cluster

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// labelPods steers the standbys' Service. It waits for the write Service to be
// right: kube-proxy would hold that change back a second behind this one.
func (p *pass) labelPods(ctx context.Context) error {
	leader := p.view.leader()
	if leader == nil || !leader.report.Leading.Published {
		return nil
	}
	var failures []error
	for i := range p.view.members {
		m := &p.view.members[i]
		m = cmp.Or(m.aside, m)
		if m.pod != nil && m.pod.DeletionTimestamp == nil {
			failures = append(failures, p.labelPod(ctx, m.pod, p.view.roleLabel(m)))
		}
	}
	return errors.Join(failures...)
}

// roleLabel is empty for a member that clients should not be sent to.
func (v *view) roleLabel(m *member) report.Role {
	switch {
	case m == v.leader():
		return report.Primary
	case m.report != nil && m.report.Role == report.Aside:
		stage := v.upgrade().Stage
		if m.report.Streaming && (stage == ha.UpgradeMirroring || stage == ha.UpgradeMoving) {
			return layout.PreviewRole
		}
	case m.report != nil && !m.report.RefusesClients && !m.report.ServesOldData() && v.asStandby(m).Streaming:
		return report.Standby
	}
	return ""
}

func (p *pass) labelPod(ctx context.Context, pod *corev1.Pod, role report.Role) error {
	if pod.Labels[v1.LabelRole] == string(role) {
		return nil
	}
	labelled := pod.DeepCopy()
	if role == "" {
		delete(labelled.Labels, v1.LabelRole)
	} else {
		labelled.Labels[v1.LabelRole] = string(role)
	}
	return client.IgnoreNotFound(p.client.Patch(ctx, labelled, client.MergeFrom(pod)))
}
