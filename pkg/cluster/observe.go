package cluster

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// view is a cluster as it is.
type view struct {
	// set is nil if there is no StatefulSet.
	set *appsv1.StatefulSet
	// members has an entry for every ordinal there could be.
	members [v1.MaxInstances]member
	// arbiter is filled in even if the spec has none, and arbiterSet once it has been applied.
	arbiter    member
	arbiterSet *appsv1.StatefulSet
	// poolers names the pods of both poolers, and poolerTrouble says why one of them cannot run.
	poolers       []string
	poolerTrouble health.Cause
	// newest is a report of the latest term, the leader's own if there is one.
	newest *report.Member
	// external is all that is known of a server that runs elsewhere.
	external external.Outcome
	// oldKubernetes is the version of the API server if that is not supported, and otherwise nil.
	oldKubernetes *utilversion.Version
	// operations are read with the keys.
	operations operations
}

// member is what is known under one ordinal. Anything may be missing.
type member struct {
	name    string
	arbiter bool
	pod     *corev1.Pod
	claims  []*corev1.PersistentVolumeClaim
	// report was written by pod.
	report *report.Member
	// recordTerm is zero if the record is in etcd.
	recordTerm ha.Term
	// aside has the pod and the report of a member that an online upgrade has set aside.
	aside *member
	// memoryKills are the recent ones among the pod's containers.
	memoryKills []health.MemoryKill
}

// observe reads what status is made from. It needs no valid spec.
func (p *pass) observe(ctx context.Context) error {
	var pods corev1.PodList
	if err := p.list(ctx, &pods); err != nil {
		return err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := p.list(ctx, &claims); err != nil {
		return err
	}
	var reports corev1.ConfigMap
	if err := p.getCached(ctx, layout.Reports(p.Name), &reports); err != nil {
		return err
	}
	var record corev1.ConfigMap
	if err := p.getCached(ctx, layout.Record(p.Name), &record); err != nil {
		return err
	}
	var set appsv1.StatefulSet
	if err := p.getCached(ctx, p.Name, &set); err != nil {
		return err
	}
	oldKubernetes, err := p.kubernetes.unsupported(ctx)
	if err != nil {
		return err
	}

	if p.ownershipOf(&set) == ours {
		p.view.set = &set
	}
	p.view.oldKubernetes = oldKubernetes
	p.view.external = p.keepers.Outcome(p.key())
	p.view.poolers = poolersAmong(pods.Items)
	p.view.poolerTrouble = poolerTroubleAmong(pods.Items)
	p.view.fill(p.Postgresql, pods.Items, claims.Items, reports.Data)
	for _, m := range p.view.all() {
		m.recordTerm = cachedTerm(&record)
		p.noteMemoryKills(m)
	}
	return nil
}

// noteMemoryKills asks for a pass when each is to leave status, since no watch tells of that.
func (p *pass) noteMemoryKills(m *member) {
	m.memoryKills = health.RecentMemoryKills(m.pod, p.now)
	for _, kill := range m.memoryKills {
		p.comeBack(kill.Expires)
	}
}

// fill gives each member its name, its pod, its claims and its report.
func (v *view) fill(
	p *v1.Postgresql, pods []corev1.Pod, claims []corev1.PersistentVolumeClaim, reports map[string]string,
) {
	for ordinal := range v.members {
		v.members[ordinal].name = p.MemberName(int32(ordinal))
	}
	v.arbiter.name, v.arbiter.arbiter = p.ArbiterName(), true

	for _, m := range v.all() {
		m.claims = m.claimsAmong(claims)
		at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == m.name })
		if at < 0 {
			continue
		}
		m.pod = &pods[at]
		m.report = health.ReportOf(m.pod, reports[m.name])
		if m.report != nil && m.report.KnowsMoreThan(v.newest) {
			v.newest = m.report
		}
	}
	v.setAside()
}

// claimsAmong puts the claim with the data first.
func (m *member) claimsAmong(claims []corev1.PersistentVolumeClaim) (own []*corev1.PersistentVolumeClaim) {
	volumes := []string{layout.DataVolume, layout.WALVolume}
	if m.arbiter {
		volumes = []string{layout.ArbiterVolume}
	}
	for _, volume := range volumes {
		for i := range claims {
			if claims[i].Name == layout.Claim(volume, m.name) {
				own = append(own, &claims[i])
			}
		}
	}
	return own
}

// all lists every member there could be by ordinal, and then the arbiter.
func (v *view) all() (members []*member) {
	for ordinal := range v.members {
		members = append(members, &v.members[ordinal])
	}
	return append(members, &v.arbiter)
}

// ordinalOf gives the number at the end of a member's name.
func ordinalOf(name string) int32 {
	ordinal, _ := strconv.ParseUint(name[strings.LastIndex(name, "-")+1:], 10, 8)
	return min(int32(ordinal), v1.MaxInstances-1)
}

func (v *view) named(name string) *member {
	if m := &v.members[ordinalOf(name)]; m.name == name {
		return m
	}
	if v.arbiter.name == name {
		return &v.arbiter
	}
	return nil
}

// synced gives the revision of the users that the server last took, and those that it refused.
func (v *view) synced() (revision string, failures []users.Failure) {
	if leader := v.leader(); leader != nil {
		return leader.report.Leading.UsersRevision, leader.report.Leading.UserFailures
	}
	return v.external.Revision, v.external.Failures
}

func (m *member) outdated(inputs string) bool {
	return m.pod != nil && inputs != "" && m.pod.Annotations[build.InputsAnnotation] != inputs
}
