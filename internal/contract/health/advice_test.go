package health

import (
	"regexp"
	"strings"
	"testing"
)

func TestAdviceNamesOnlyCommandsThatReachTheCluster(t *testing.T) {
	// These occur outside Kubernetes too, as do all the reasons of the protocol.
	reasons := []Reason{
		ReasonNoLeader, ReasonNotHeard, ReasonNotReachable, ReasonStoreUnreachable, ReasonNotStreaming, ReasonOldTerm,
		ReasonPendingRestart, ReasonCertificateExpiring, ReasonSettingsRejected, ReasonSourceFailed, ReasonUsersFailed,
		ReasonStorageFailing, ReasonVolumeFilling, ReasonNoBackup, ReasonKilledForMemory, "OfALaterVersion",
	}
	for code := range adviceOnProtocol {
		reasons = append(reasons, Reason(code))
	}
	for barred, v := range map[string]*View{
		`kubectl|[{}]`:             {Target: "--dir shop"},
		`kubectl|[{}]|howdah logs`: {Target: "--agent db1:8008", NoLogs: true},
	} {
		for _, reason := range reasons {
			_, next := advise(v, &Status{}, Finding{Reason: reason})
			if regexp.MustCompile(barred).MatchString(next) {
				t.Errorf("with %s, %s advises: %s", v.Target, reason, next)
			}
		}
	}
}

func TestReinitIsAdvisedOnlyWhereItCanWork(t *testing.T) {
	offered := func(v *View, reason Reason) bool {
		_, next := advise(v, &Status{}, Finding{Reason: reason})
		return strings.Contains(next, "howdah reinit")
	}
	// The operator deletes the volume. Without it, the member's own agent must answer and agree.
	for _, reason := range []Reason{ReasonForeignData, ReasonNotHeard} {
		if !offered(newScene().View, reason) || offered(&View{}, reason) {
			t.Errorf("%s must advise reinit with a resource, and only then", reason)
		}
	}
	if !offered(&View{}, ReasonRecovering) {
		t.Error("an agent can mend a damaged standby, and that is not advised")
	}
}
