package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestAnInvalidSpec(t *testing.T) {
	t.Parallel()
	runBenches(t, map[string]func(*bench){
		"stops no renewal, whatever the fault":   renewalGoesOn,
		"stops no scheduled backup":              scheduledBackupsGoOn,
		"holds a rollout, and repairs go on":     aRolloutWaitsAndRepairsGoOn,
		"never runs on an earlier resource's":    anEarlierResourcesSpecIsNotUsed,
		"leaves an external server looked after": anExternalServerIsStillKept,
	})
}

// certificates gives the server's certificate as the members and the poolers have it, and the internal one.
func (b *bench) certificates() [3]string {
	b.t.Helper()
	var secret corev1.Secret
	b.must(b.get(layout.Pooler("shop"), &secret))
	var poolers desired.Pooler
	b.must(json.Unmarshal(secret.Data[layout.StateKey], &poolers))
	state := b.desiredState()
	return [3]string{state.Server.Cert, poolers.Server.Cert, state.Internal.Cert}
}

// ageCertificates makes the stored certificates due, as if 80 of their 90 days had passed.
func (b *bench) ageCertificates() {
	b.t.Helper()
	var secret corev1.Secret
	b.must(b.get(layout.Keys("shop"), &secret))
	keys, err := compile.ReadKeys(secret.Data[build.KeysKey])
	b.must(err)
	const day = 24 * time.Hour
	for _, chain := range []*pki.Chain{&keys.Server, &keys.Internal} {
		leaf := pki.Certificates(chain.Leaf.Cert)[0]
		subject := pki.Subject{CommonName: leaf.Subject.CommonName, Hosts: leaf.DNSNames}
		chain.Leaf, err = pki.Issue(chain.CA, subject, time.Now().Add(-80*day), 90*day)
		b.must(err)
	}
	secret.Data[build.KeysKey] = keys.Encode()
	b.must(b.Client.Update(b.t.Context(), &secret))
}

// expectRenewal restarts the operator with certificates that are due.
func (b *bench) expectRenewal() {
	b.t.Helper()
	b.stop()
	before := b.certificates()
	b.ageCertificates()
	b.start()
	wait.For(b.t, "new certificates to reach the members and the poolers", func() error {
		for i, certificate := range b.certificates() {
			left := time.Until(pki.LastExpiry(pki.Certificates(certificate)))
			if certificate == before[i] || left < 89*24*time.Hour {
				return fmt.Errorf("certificate %d is an old one", i)
			}
		}
		return nil
	})
}

func renewalGoesOn(b *bench) {
	const endpoints = "endpoints: ['http://localhost:2379']"
	const valid = "pooler: {}, store: {etcd: {" + endpoints + "}}, "
	const changes = "instances: 5, users: [{name: late}], tls: {lifetime: 1h}, "
	b.create(resourceOf("shop", valid))
	b.start()
	b.awaitSeen()
	b.awaitQuiet()
	shape, edition := b.shape(), b.desiredState().Edition

	for _, bad := range []badSpec{
		{valid + changes + "parameters: {port: 1}", "is managed by Howdah"},
		{valid + changes + "pod: {sidecars: [{name: x, imagee: y}]}", "unknown field"},
	} {
		b.must(b.setSpec(bad.spec))
		b.awaitStalled("shop", bad.words)
		b.expectRenewal()
		b.awaitStalled("shop", bad.words)
		if got := b.shape(); !maps.Equal(got, shape) {
			b.t.Errorf("%s turned %v into %v", bad.spec, shape, got)
		}
		state := b.desiredState()
		if state.Edition != edition || len(state.Members) != 3 || state.Parameters["port"] != "" {
			b.t.Errorf("with %s the members are told of %+v and %+v", bad.spec, state.Edition, state.Members)
		}
	}

	// These pass validation, and fail later.
	for _, bad := range []badSpec{
		{valid + "pod: {sidecars: [{name: BAD, image: e}]}", "refused StatefulSet"},
		{"pooler: {}, store: {etcd: {" + endpoints + ", credentialsSecret: typo}}", "waiting for Secret typo"},
	} {
		b.must(b.setSpec(bad.spec))
		b.awaitStalled("shop", bad.words)
		b.expectRenewal()
		if b.desiredState().Etcd == nil {
			b.t.Errorf("with %s the members lose their store", bad.spec)
		}
	}

	b.must(b.setSpec(valid + changes))
	b.awaitSeen()
	if members := b.desiredState().Members; len(members) != 5 {
		b.t.Errorf("once the spec is corrected, the members are %+v", members)
	}
}

func scheduledBackupsGoOn(b *bench) {
	b.create(resourceOf("shop",
		"backup: {storages: [{name: a, volume: {claimName: c}}], schedules: [{cron: '0 0 1 1 *'}]}"))
	b.start()
	b.awaitSeen()
	b.runLeader()
	b.must(b.setSpec("backup: {storages: [{name: b, volume: {claimName: c}}], schedules: [{cron: never}]}"))
	b.awaitStalled("shop", "spec.backup.schedules[0].cron")

	// The operator comes back more than a year after it last looked at the schedule.
	b.stop()
	past := time.Now().AddDate(-1, -1, 0).UTC().Format(time.RFC3339)
	status := fmt.Appendf(nil, `{"status": {"storages": [{"name": "a", "scheduled": %q}]}}`, past)
	resource := b.object(resourceOf("shop", ""))
	b.must(b.Client.Status().Patch(b.t.Context(), resource, client.RawPatch(types.MergePatchType, status)))
	b.start()
	wait.For(b.t, "the members to be told to take a backup", func() error {
		if order := b.desiredState().Orders.Backup; order.Storage != "a" || order.Member != "shop-0" {
			return fmt.Errorf("the order is %+v", order)
		}
		return nil
	})
	b.awaitStalled("shop", "spec.backup.schedules[0].cron")
}

func aRolloutWaitsAndRepairsGoOn(b *bench) {
	pod := b.runAlone("")
	// The rollout of this image waits until the new template has been observed.
	b.must(b.setSpec("instances: 1, image: other"))
	b.awaitSeen()
	b.must(b.setSpec("instances: 1, parameters: {port: 1}"))
	b.awaitStalled("shop", "port")
	b.observeSet()

	b.must(b.Client.Delete(b.t.Context(), b.object(labelledObject("v1", "Service", "shop", ""))))
	wait.For(b.t, "the Service to be put back", func() error { return b.get("shop", &corev1.Service{}) })
	b.expectUntouched(pod)

	b.must(b.setSpec("instances: 1, image: other"))
	b.awaitGone(pod)
}

func anEarlierResourcesSpecIsNotUsed(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	b.deleteResource()
	b.create(resourceOf("shop", "parameters: {port: 1}"))
	b.start()
	b.awaitStalled("shop", "port")
	if err := b.get("shop", &appsv1.StatefulSet{}); !apierrors.IsNotFound(err) {
		b.t.Errorf("there is a StatefulSet: %v", err)
	}
}

func anExternalServerIsStillKept(b *bench) {
	const login = "{secretKeyRef: {name: admin}}"
	server := fmt.Sprintf("external: {host: localhost, port: %d, username: %s, password: %[2]s}",
		porttest.Free(b.t, "127.0.0.1"), login)
	b.create("{apiVersion: v1, kind: Secret, metadata: {name: admin}, stringData: {username: u, password: p}}")
	b.create(resourceOf("shop", server))
	b.start()
	b.awaitSeen()
	b.stop()
	b.must(b.setSpec(server + ", patroniMetrics: true"))
	b.start()
	b.await("shop", "a stall, and an attempt to connect", func(s *v1.PostgresqlStatus) bool {
		ready := meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
		return s.Phase == v1.PhaseStalled && ready.Reason == string(health.ReasonConnectionFailed)
	})
}
