package cluster

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func aClusterThatFoundBackupsTakesAnySource(b *bench) {
	b.create(resourceOf("shop", withStorage))
	b.start()
	b.awaitSeen()
	if state := b.desiredState(); !state.Backup.GuardsInitdb(state.Source) {
		b.t.Error("with no source, initdb may run beside backups")
	}
	const standby = withStorage + ", source: {standby: true, backup: {volume: {claimName: c}}}"

	b.stop()
	b.addClaim("shop-0")
	pod := b.runMember(report.Member{Name: "shop-0"})
	found := report.Notice{Reason: report.BackupsFound, Message: "storage a has archive abc-0", Warning: true}
	waiting, err := json.Marshal(report.Member{
		Format: report.Format, Name: pod.Name, Pod: string(pod.UID), Role: report.Stopped, Term: 1,
		Notices: []report.Notice{found},
	})
	b.must(err)
	b.patch(&corev1.ConfigMap{}, layout.Reports("shop"), fmt.Sprintf(`{"data": {"shop-0": %q}}`, waiting))
	b.start()
	stalled := func(s *v1.PostgresqlStatus) bool {
		c := meta.FindStatusCondition(s.Conditions, v1.ConditionStalled)
		return c != nil && c.Reason == string(found.Reason) && c.Message == found.Message
	}
	b.await("shop", "a stall that names the backups", stalled)

	b.must(b.setSpec(withStorage + ", source: {empty: true}"))
	b.await("shop", "the source to be seen", stalled)
	if state := b.desiredState(); state.Source != nil || state.Backup.GuardsInitdb(nil) {
		b.t.Errorf("with an empty source, the agents are told %+v and %+v", state.Source, state.Backup)
	}
	b.must(b.setSpec(standby))
	b.await("shop", "the source to be seen", stalled)
	if source := b.desiredState().Source; source == nil || source.Storage == nil || !source.Standby {
		b.t.Errorf("with a source to follow, the agents are told %+v", source)
	}

	for _, bad := range []string{"empty: false", "empty: true, cluster: other"} {
		if err := b.setSpec("source: {" + bad + "}"); !strings.Contains(fmt.Sprint(err), "or empty: true") {
			b.t.Errorf("%s gives %v", bad, err)
		}
	}
	b.must(b.setSpec("source: {empty: true, import: {}}"))
	b.awaitStalled("shop", "an empty cluster has nothing to import")
}
