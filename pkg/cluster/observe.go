package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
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
	// newest is a report of the latest term, the leader's own if there is one.
	newest *report.Member
	// external is all that is known of a server that runs elsewhere.
	external external.Outcome
	// oldKubernetes is the version of the API server if that is not supported, and otherwise nil.
	oldKubernetes *utilversion.Version
	// past is read with the keys.
	past past
}

// member is what is known under one ordinal. Anything may be missing.
type member struct {
	name    string
	arbiter bool
	pod     *corev1.Pod
	claims  []*corev1.PersistentVolumeClaim
	// report was written by pod.
	report *report.Member
}

func (p *pass) list(ctx context.Context, into client.ObjectList) error {
	return p.client.List(ctx, into, client.InNamespace(p.Namespace), client.MatchingFields{byCluster: p.Name})
}

// labelled gives the cluster's objects of some kinds in a fixed order, which the cache does not keep.
func (p *pass) labelled(ctx context.Context, lists ...client.ObjectList) (all []client.Object, err error) {
	for _, list := range lists {
		err = errors.Join(err, p.list(ctx, list), meta.EachListItem(list, func(item runtime.Object) error {
			all = append(all, item.(client.Object))
			return nil
		}))
	}
	slices.SortStableFunc(all, func(a, b client.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return all, err
}

func (p *pass) observe(ctx context.Context) error {
	var pods corev1.PodList
	var claims corev1.PersistentVolumeClaimList
	var reports corev1.ConfigMap
	set, key := &appsv1.StatefulSet{}, func(name string) client.ObjectKey { return client.ObjectKey{Namespace: p.Namespace, Name: name} }
	err := errors.Join(p.list(ctx, &pods), p.list(ctx, &claims),
		client.IgnoreNotFound(p.client.Get(ctx, key(layout.Reports(p.Name)), &reports)), client.IgnoreNotFound(p.client.Get(ctx, key(p.Name), set)))
	if err != nil {
		return err
	}
	if set.UID != "" && p.standingOf(set) == ours {
		p.view.set = set
	}
	p.view.external = p.keepers.Outcome(client.ObjectKeyFromObject(p.Postgresql))
	p.view.fill(p.Postgresql, pods.Items, claims.Items, reports.Data)
	p.view.oldKubernetes, err = p.kubernetes.unsupported(ctx)
	return err
}

func (v *view) fill(p *v1.Postgresql, pods []corev1.Pod, claims []corev1.PersistentVolumeClaim, reports map[string]string) {
	for ordinal, m := range v.all() {
		volumes := []string{layout.DataVolume, layout.WALVolume}
		if m.name = p.MemberName(int32(ordinal)); m == &v.arbiter {
			m.name, m.arbiter, volumes = p.ArbiterName(), true, []string{layout.ArbiterVolume}
		}
		for _, volume := range volumes {
			if at := slices.IndexFunc(claims, func(c corev1.PersistentVolumeClaim) bool { return c.Name == layout.Claim(volume, m.name) }); at >= 0 {
				m.claims = append(m.claims, &claims[at])
			}
		}
		at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == m.name })
		if at < 0 {
			continue
		}
		m.pod = &pods[at]
		var r report.Member
		if json.Unmarshal([]byte(reports[m.name]), &r) != nil || r.Format != report.Format || r.Pod != string(m.pod.UID) {
			continue
		}
		m.report = &r
		if r.KnowsMoreThan(v.newest) {
			v.newest = &r
		}
	}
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
	} else if v.arbiter.name == name {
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
