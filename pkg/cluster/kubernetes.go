package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/howdah-pg/howdah/internal/contract/health"
)

var (
	// oldestSupported is the first Kubernetes whose kubelet restarts a sidecar when its
	// image is changed. That is how an agent is upgraded without restarting PostgreSQL.
	oldestSupported = version.MajorMinor(1, 32)
	// firstWithSidecars is the first on which a member can run at all. An older one would take
	// the agent for an init container, and wait for it to end before starting PostgreSQL.
	firstWithSidecars = version.MajorMinor(1, 29)
)

// kubernetesVersion tells whether the API server is recent enough.
type kubernetesVersion struct {
	server rest.Interface
	// supported is set once the answer is yes, after which the server is not asked again.
	supported atomic.Bool
}

// unsupported gives the server's version if that is before oldestSupported, and otherwise nil.
func (k *kubernetesVersion) unsupported(ctx context.Context) (*version.Version, error) {
	if k.supported.Load() {
		return nil, nil
	}
	body, err := k.server.Get().AbsPath("/version").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask Kubernetes for its version: %w", err)
	}
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	if err := json.Unmarshal(body, &info); err != nil {
		return nil, fmt.Errorf("read the version of Kubernetes: %w", err)
	}
	have, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, fmt.Errorf("read the version of Kubernetes: %w", err)
	}
	if have.LessThan(oldestSupported) {
		return have, nil
	}
	k.supported.Store(true)
	return nil, nil
}

// requireSidecars refuses a Kubernetes on which no cluster can be running. On one that is
// merely unsupported the operator runs, so that certificates are renewed and backups are taken.
func (k *kubernetesVersion) requireSidecars(ctx context.Context) error {
	old, err := k.unsupported(ctx)
	if err != nil {
		return err
	}
	if old != nil && old.LessThan(firstWithSidecars) {
		return fmt.Errorf("this is Kubernetes %s, and Howdah needs %s or later", old, oldestSupported)
	}
	return nil
}

// noteOldKubelets has status say why pods are left alone. A kubelet may be older than the API
// server, and the operator may not read nodes, so such a one shows only in what it fails to do.
func (p *pass) noteOldKubelets() {
	if old := p.view.oldKubernetes; old != nil {
		p.obstruct(health.ReasonKubeletTooOld,
			"this is Kubernetes %s, and Howdah needs %s or later; until it is upgraded, running pods are left alone",
			old, oldestSupported)
		// No watch tells of an upgrade.
		p.comeBackIn(time.Minute)
		return
	}
	for _, m := range p.view.all() {
		deadline, waiting := m.agentDeadline()
		if !waiting {
			continue
		}
		if p.now.Before(deadline) {
			p.comeBack(deadline)
			continue
		}
		p.obstruct(health.ReasonKubeletTooOld,
			"the kubelet of node %s has not restarted the agent of %s with its new image, which takes "+
				"Kubernetes %s or later; the pod is left running, and the rollout waits",
			m.pod.Spec.NodeName, m.name, oldestSupported)
	}
}
