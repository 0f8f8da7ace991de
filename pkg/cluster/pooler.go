package cluster

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// notePoolers describes a Deployment that has been applied.
func (p *pass) notePoolers(deployment *appsv1.Deployment) {
	status, wanted := deployment.Status, *deployment.Spec.Replicas
	observed := status.ObservedGeneration >= deployment.Generation
	rolledOut := status.UpdatedReplicas == wanted && status.Replicas == wanted
	if observed && rolledOut && status.ReadyReplicas == wanted {
		p.note(deployment, v1.ObjectReady, "")
		return
	}
	message := fmt.Sprintf("%d of %d pods are ready, and %d are up to date",
		status.ReadyReplicas, wanted, status.UpdatedReplicas)
	p.note(deployment, v1.ObjectPending, message)
	p.findings.poolers = health.ReasonWaitingForPoolers.Becausef("Deployment %s: %s", deployment.Name, message)
}
