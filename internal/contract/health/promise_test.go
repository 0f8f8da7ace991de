package health

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestTheResourcesNoticesAlsoWithdrawThePromise(t *testing.T) {
	for member, promised := range map[string]bool{"shop-0": false, "shop-1": true} {
		s := newScene()
		s.Agents = nil
		lowered := v1.Notice{Reason: string(report.SynchronousCommitLowered), Message: "off", Members: []string{member}}
		s.Resource.Status.Notices = []v1.Notice{lowered}
		risk := Judge(s.View).Failover
		if promised != (risk.LosesBytes != nil) || promised != strings.Contains(risk.Summary, "would lose no") {
			t.Errorf("with synchronous_commit lowered on %s, a failover %s", member, risk.Summary)
		}
	}
}
