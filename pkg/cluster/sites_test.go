package cluster

import (
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func aStandbyClusterKeepsItsSourceUntilItIsPromoted(b *bench) {
	b.create(resourceOf("shop", "instances: 1, source: {backup: {volume: {claimName: c}}, standby: true, delay: 2h}"))
	b.start()
	b.awaitSeen()
	if source := b.desiredState().Source; source.Delay != 2*time.Hour {
		b.t.Errorf("the members are told %+v", source)
	}
	lag := &report.SourceLag{Bytes: new(int64(16 << 20)), UnreceivedBytes: new(int64(0)), Seconds: new(64.0)}
	b.runMember(report.Member{
		Name: "shop-0", Role: report.Standby, Leader: "shop-0", Born: true, Follows: true, Streaming: true,
		Revision: b.desiredState().Revision(), Leading: &report.Leading{Published: true, Source: lag},
	})
	b.await("shop", "the lag", func(s *v1.PostgresqlStatus) bool {
		return s.Source != nil && s.Source.LagBytes != nil && *s.Source.LagBytes == 16<<20 && *s.Source.LagSeconds == 64
	})
	if receipt := b.annotate(v1.AnnotationForcePromote, "shop-0/1"); !strings.Contains(receipt.Refused, "cleared") {
		b.t.Errorf("to force a cluster that is to follow gives %+v", receipt)
	}

	b.must(b.setSpec("instances: 1"))
	b.awaitSeen()
	b.awaitQuiet()
	state := b.desiredState()
	if followed := state.Followed; state.WantsStandby() || followed == nil || followed.Storage == nil {
		b.t.Errorf("without spec.source, the members are told to follow %+v", followed)
	}
	if receipt := b.annotate(v1.AnnotationForcePromote, "shop-0/2"); receipt.Refused != "" {
		b.t.Errorf("to force the leader of a cluster that waits for its source gives %+v", receipt)
	}
}
