package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
)

// An online import keeps slots at its source, which would fill the disk there if the resource were deleted.
// The operator drops them. It remembers the login for that, since the Secrets may go with the resource,
// and a finalizer would hold a namespace for as long as the source is out of reach.

const (
	// withdrawalTime bounds one attempt, which occupies a worker.
	withdrawalTime = 30 * time.Second
	// withdrawalPatience is for how long attempts are repeated. The source may have been deleted too.
	withdrawalPatience = 24 * time.Hour
)

type runningImport struct {
	source desired.Server
	claim  report.ImportClaim
	seen   time.Time
}

// rememberImport goes by the last report that has told of an import, until one tells of its end.
func (p *pass) rememberImport(source *desired.Source) {
	newest := p.view.newest
	switch {
	case newest == nil:
	case newest.Born && newest.Import == nil:
		p.imports.Remove(p.key())
	case newest.Import != nil && newest.Import.Claim.ID != "" && source != nil && source.Server != nil:
		p.imports.Add(p.key(), runningImport{source: *source.Server, claim: newest.Import.Claim, seen: p.now})
	}
}

// withdrawImport waits for the last pod to go, which leads to a pass. Pods that were orphaned go on importing.
func (r *reconciler) withdrawImport(ctx context.Context, resource client.ObjectKey) error {
	remembered, found := r.imports.Get(resource)
	if !found {
		return nil
	}
	running := remembered.(runningImport)
	var pods corev1.PodList
	ofCluster := client.MatchingFields{byCluster: resource.Name}
	err := r.client.List(ctx, &pods, client.InNamespace(resource.Namespace), ofCluster)
	if err != nil || len(pods.Items) > 0 {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, withdrawalTime)
	defer cancel()
	err = external.WithdrawImport(ctx, resource.Namespace, running.source, running.claim)
	if err == nil || time.Since(running.seen) > withdrawalPatience {
		r.imports.Remove(resource)
	}
	if err != nil {
		return fmt.Errorf("drop the slots that the import has left at %s: %w", running.source.Host, err)
	}
	log := logrus.WithFields(logrus.Fields{"namespace": resource.Namespace, "cluster": resource.Name})
	log.Infof("The deleted cluster's import has been removed from %s", running.source.Host)
	return nil
}
