package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

// storageOperation is the one by which a rollout replaces a member. It is in the ledger, so
// that a member is never left with only some of its claims.
const storageOperation operation.ID = "storage"

// findAbsentClass looks only while some member is to move. An operator that may not read classes finds none.
func (p *pass) findAbsentClass(ctx context.Context) (string, error) {
	isToMove := func(m *member) bool { return whyStorageIsOutdated(p.Cluster, m) != "" }
	if !slices.ContainsFunc(p.view.wanted(p.Postgresql), isToMove) {
		return "", nil
	}
	for _, name := range []string{layout.DataVolume, layout.WALVolume, layout.ArbiterVolume} {
		volume := p.Volume(name)
		if volume == nil || volume.ClassName == nil || *volume.ClassName == "" {
			continue
		}
		err := p.live.Get(ctx, client.ObjectKey{Name: *volume.ClassName}, &storagev1.StorageClass{})
		if apierrors.IsNotFound(err) {
			p.comeBackIn(recheck)
			return *volume.ClassName, nil
		}
		if err != nil && !apierrors.IsForbidden(err) {
			return "", fmt.Errorf("read storage class %s: %w", *volume.ClassName, err)
		}
	}
	return "", nil
}

// keepStorageOperation lets one stand that has begun. One that has only waited is decided afresh.
func (p *pass) keepStorageOperation() {
	all := &p.view.operations
	o, found := all.ledger.Get(storageOperation)
	if !found || o.Ended() {
		return
	}
	m := p.view.named(o.Parameters.(operation.Replace).Member)
	isGoing := func(claim *corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil }
	if o.Phase == operation.Running || m != nil && slices.ContainsFunc(m.claims, isGoing) {
		all.admit(o)
	}
}

// replaces reports whether the objects of any member are being deleted, or wait for that.
func (all *operations) replaces() bool {
	return slices.ContainsFunc(all.ledger.Operations, func(o operation.Operation) bool {
		return o.Kind() == operation.KindReplace && (!o.Ended() || o.ID == storageOperation)
	})
}

// beginStorageStep reads the record itself, since the cache may not have heard of an election.
func (p *pass) beginStorageStep(ctx context.Context, plan *plan) error {
	step := p.findings.step
	if step.Act != rollout.ReplaceStorage || !p.setsAreCurrent(plan) {
		return nil
	}
	var record corev1.ConfigMap
	if err := p.live.Get(ctx, p.keyOf(layout.Record(p.Name)), &record); err != nil {
		return err
	}
	record.Data = onlyTerm(record.Data)
	if cachedTerm(&record) > p.view.newest.Term {
		return nil
	}
	replace := operation.Replace{Member: step.Member.Name, Orderly: true}
	for _, uid := range p.view.named(replace.Member).objectUIDs() {
		replace.Objects = append(replace.Objects, string(uid))
	}
	o := operation.New(storageOperation, replace)
	o.Phase = operation.Running
	p.view.operations.admit(o)
	return nil
}

// setsAreCurrent reports whether a claim that is deleted now would be made again as the spec says.
func (p *pass) setsAreCurrent(plan *plan) bool {
	isCurrent := func(m *managed) bool { return m == nil || m.ownership == ours && hasTemplates(m) }
	borrowsWAL := len(plan.set.want.(*appsv1.StatefulSet).Spec.VolumeClaimTemplates) > len(p.ClaimedVolumes())
	return plan.intact() && isCurrent(plan.set) && isCurrent(plan.arbiter) && !borrowsWAL
}

// dropUselessClaims takes back a class or a size that has given no volume. The pod that waits for it goes too.
func (p *pass) dropUselessClaims(ctx context.Context) error {
	if p.findings.storage.held.Found() {
		// They would be made again as they are.
		return nil
	}
	var failures []error
	for _, m := range p.view.wanted(p.Postgresql) {
		useless := uselessClaims(p.Cluster, m)
		for _, claim := range useless {
			unchanged := client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
			failures = append(failures, client.IgnoreNotFound(p.client.Delete(ctx, claim, unchanged)))
		}
		if len(useless) > 0 && m.pod != nil && m.pod.Spec.NodeName == "" {
			failures = append(failures, p.deleteExactly(ctx, m.pod))
		}
	}
	return errors.Join(failures...)
}
