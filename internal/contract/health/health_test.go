package health

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/sample"
)

// whole gives a cluster that shop-0 leads, where shop-1 lacks 2 KiB and shop-2 4 KiB.
func whole() *View {
	v := &View{Name: "shop", Namespace: "n", Target: "shop -n n", Time: time.Now(), Agents: map[string]*report.Cluster{}, Pods: map[string]*corev1.Pod{}}
	v.Resource = &v1.Postgresql{ObjectMeta: metav1.ObjectMeta{Name: "shop", Generation: 1}, Status: v1.PostgresqlStatus{ObservedGeneration: 1, Leader: "shop-0", Term: 2}}
	v.Resource.Default()
	leading := &report.Leading{Commits: true}
	var peers []report.Peer
	for i, name := range v.Resource.MemberNames() {
		peer := report.Peer{Name: name, Heard: true, Role: report.Primary, Timeline: 2, Written: ha.LSN(1<<20 - 2048*i)}
		if i > 0 {
			peer.Role, peer.Streaming, peer.Voter = report.Standby, true, true
			leading.Standbys = append(leading.Standbys, report.Replica{Name: name, Streaming: true, Voter: true})
		}
		peers = append(peers, peer)
		v.Pods[name] = &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
		v.Resource.Status.Members = append(v.Resource.Status.Members, v1.MemberStatus{Name: name, Role: string(peer.Role), Streaming: i > 0, Voter: i > 0})
	}
	for _, peer := range peers {
		self := report.Member{Name: peer.Name, Role: peer.Role, Streaming: peer.Streaming, Term: 2, Leader: "shop-0"}
		v.Agents[peer.Name] = &report.Cluster{Self: self, Mode: ha.ModeQuorum, Acks: 1, Members: slices.Clone(peers)}
	}
	v.Agents["shop-0"].Self.Leading = leading
	return v
}

func (v *View) everywhere(edit func(*report.Cluster)) {
	for _, c := range v.Agents {
		edit(c)
	}
}

func (v *View) silence(ordinal int) {
	delete(v.Agents, fmt.Sprint("shop-", ordinal))
	v.everywhere(func(c *report.Cluster) { c.Members[ordinal].Heard = false })
}

func (v *View) strand() {
	v.silence(0)
	v.silence(1)
	self := &v.Agents["shop-2"].Self
	self.Term, self.Leader, self.Streaming, self.Reason = 3, "", false, string(ha.ReasonWaitingForVoters)
}

func (v *View) condition(kind string, holds metav1.ConditionStatus, reason string) {
	v.Resource.Status.Conditions = append(v.Resource.Status.Conditions, metav1.Condition{Type: kind, Status: holds, Reason: reason})
}

// Scripts rely on what -o json prints.
func TestAStatusKeepsItsNames(t *testing.T) { sample.Whole(t, "status.json", sample.JSON[Status]) }

func TestJudge(t *testing.T) {
	const safe = "would lose no acknowledged commit"
	for name, c := range map[string]struct {
		edit       func(*View)
		want, risk string
	}{
		"all is well":  {func(*View) {}, "Healthy shop-0 []", safe},
		"async":        {func(v *View) { v.everywhere(func(c *report.Cluster) { c.Mode, c.Acks = ha.ModeAsync, 0 }) }, "Healthy shop-0 []", "shop-1 lacks, now 2.0 KiB"},
		"alone":        {func(v *View) { v.everywhere(func(c *report.Cluster) { c.Acks = 0 }) }, "Healthy shop-0 []", "commits alone"},
		"paused":       {func(v *View) { v.everywhere(func(c *report.Cluster) { c.Self.Paused = true }) }, "Degraded shop-0 [Paused]", "would not happen"},
		"a voter away": {func(v *View) { v.silence(1) }, "Degraded shop-0 [NotHeard]", "would wait for shop-1 or shop-0; a forced one could lose the commits that shop-2 lacks, now 4.0 KiB"},
		"nobody else may lead": {func(v *View) {
			v.Resource.Spec.Members = []v1.Member{{Ordinal: 1, NeverLead: true}, {Ordinal: 2, NeverLead: true}}
		}, "Healthy shop-0 []", "none is possible"},
		"the agents say that nobody else may lead": {func(v *View) {
			v.Resource = nil
			v.everywhere(func(c *report.Cluster) { c.Members[1].NeverLead, c.Members[2].Arbiter = true, true })
		}, "Healthy shop-0 []", "none is possible"},
		"the store is down": {func(v *View) { v.everywhere(func(c *report.Cluster) { c.StoreFailure = "refused" }) },
			"Degraded shop-0 [StoreUnreachable]", "would wait for the store"},
		"only the leader's agent is down": {func(v *View) { v.silence(0) }, "Degraded shop-0 [NotHeard]", safe},
		"the leader is suspected": {func(v *View) { v.silence(0); v.Agents["shop-1"].Self.SuspectsLeader = true },
			"Unavailable  [NotHeard OperatorBehind]", "no leader"},
		"stranded, and the operator still says all is well": {func(v *View) { v.strand(); delete(v.Pods, "shop-1") },
			"Unavailable  [WaitingForVoters NotHeard PodMissing OperatorBehind]", "no leader"},
		"the operator still says all is lost": {func(v *View) {
			v.Resource.Status.Leader = ""
			v.condition(v1.ConditionReady, metav1.ConditionFalse, "NotPublished")
		}, "Degraded shop-0 [OperatorBehind]", safe},
		"a deposed primary": {func(v *View) {
			v.Agents["shop-1"].Self = report.Member{Name: "shop-1", Role: report.Primary, Term: 1, Leader: "shop-1", Leading: &report.Leading{}}
		}, "Degraded shop-0 [OldTerm]", safe},
		"commits wait":         {func(v *View) { v.Agents["shop-0"].Self.Leading.Commits = false }, "Unavailable shop-0 [WaitingForStandbys]", safe},
		"the Service is stale": {func(v *View) { v.Published = new(ha.Term(1)) }, "Unavailable shop-0 [NotPublished]", safe},
		"a storage fails": {func(v *View) {
			v.Agents["shop-0"].Self.Leading.Archives = []report.Archive{{Storage: "s3", Failure: "denied"}}
			v.condition(v1.ConditionArchiving, metav1.ConditionFalse, "StorageFailing")
		}, "Degraded shop-0 [StorageFailing]", safe},
		"a certificate ends": {func(v *View) { v.Certificates = map[string]time.Time{"server": v.Time.Add(time.Hour)} }, "Degraded shop-0 [CertificateExpiring]", safe},
		"a rollout waits":    {func(v *View) { v.condition(v1.ConditionReconciling, metav1.ConditionTrue, "WaitingForWindow") }, "Healthy shop-0 [WaitingForWindow]", safe},
		"no agent answers":   {func(v *View) { v.Agents = nil }, "Healthy shop-0 []", safe},
		"no agent, and no pods": {func(v *View) { v.Agents = nil; clear(v.Pods) },
			"Unavailable  [PodMissing OperatorBehind]", "no leader"},
		"no agent, and a later record": {func(v *View) { v.Agents, v.Record = nil, &ha.Record{Term: 3, Leader: ha.Member{Name: "shop-1"}} },
			"Degraded shop-1 [OperatorBehind]", "none is possible"},
		"an invalid spec from the start": {func(v *View) {
			v.Agents, v.Resource.Status = nil, v1.PostgresqlStatus{ObservedGeneration: 1}
			clear(v.Pods)
			v.condition(v1.ConditionStalled, metav1.ConditionTrue, "InvalidSpec")
		}, "Unavailable  [InvalidSpec PodMissing]", "no leader"},
	} {
		v := whole()
		c.edit(v)
		s := Judge(v)
		reasons := []string{}
		for _, f := range s.Findings {
			if reasons = append(reasons, f.Reason); lookUp(f.Reason) == (advice{}) {
				t.Errorf("%s: no advice for %s", name, f.Reason)
			}
		}
		if got := fmt.Sprint(s.State, " ", s.Leader, " ", reasons); got != c.want || !strings.Contains(s.Failover.Summary, c.risk) {
			t.Errorf("%s: got %q and %q, want %q and %q", name, got, s.Failover.Summary, c.want, c.risk)
		}
	}
}

func TestOnlyAMemberThatMayLeadAndReachesTheStoreTakesOver(t *testing.T) {
	v := whole()
	v.Resource, v.Agents["shop-2"].StoreFailure = nil, "refused"
	if s := Judge(v); !s.Failover.Automatic || s.Successor().Name != "shop-1" {
		t.Errorf("got %+v", s)
	}
	v.everywhere(func(c *report.Cluster) { c.Members[1].NeverLead = true })
	if s := Judge(v); s.Failover.Automatic || s.Successor().Name != "shop-2" {
		t.Errorf("got %+v", s)
	}
}

func TestWithoutALeaderNothingIsDiscardedAndForceIsExplained(t *testing.T) {
	v := whole()
	if s := Judge(v); s.Discardable("shop-1") != nil || s.Discardable("shop-0") == nil {
		t.Error("a standby may go, and the leader may not")
	}
	v.Agents["shop-0"].Self.Reason = string(ha.ReasonStalled)
	if Judge(v).Discardable("shop-1") == nil {
		t.Error("a stalled leader is no good copy")
	}
	v.strand()
	s := Judge(v)
	for _, m := range s.Members {
		if err := s.Discardable(m.Name); !strings.Contains(fmt.Sprint(err), "only good copy") {
			t.Errorf("%s: got %v", m.Name, err)
		}
	}
	if next, loss := s.Findings[0].Next, s.ForcedLoss("shop-2"); !strings.HasSuffix(next, "howdah failover shop -n n --force --to shop-2") || !strings.Contains(loss, "shop-0 is away, and had 4.0 KiB more") {
		t.Errorf("got %q and %q", next, loss)
	}
}

func TestEveryReasonHasACauseAndANextStep(t *testing.T) {
	// These are the reasons of conditions that hold, and of events.
	fine := strings.Fields(`Serving Following AllStreaming Connected Restorable Restored
		Rotated SecretReplaced BackupFailed Failover RestoreFailed RequestRefused RequestAccepted PodMonitorRefused
		Copied BackupSkipped`)
	spelled := regexp.MustCompile(`(?:(?:ReasonCode|NoticeReason) += |cause\{|obstruct\(|moveLeader\()"(\w+)"`)
	files, _ := filepath.Glob("../../../[ip]*/*/*.go")
	reasons := []string{string(v1.ObjectResizing), string(v1.ObjectTerminating), "NotStreaming"}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range spelled.FindAllStringSubmatch(string(source), -1) {
			if !strings.HasSuffix(file, "_test.go") && !slices.Contains(fine, match[1]) {
				reasons = append(reasons, match[1])
			}
		}
	}
	if !slices.Contains(reasons, "WaitingForVoters") || !slices.Contains(reasons, "InvalidSpec") || !slices.Contains(reasons, "NotDropped") {
		t.Fatal("the reasons were not found:", reasons)
	}
	for _, reason := range reasons {
		if a := lookUp(reason); a.cause == "" || a.next == "" {
			t.Errorf("advice.go has nothing for %s; if only an event has it, list it in this test", reason)
		}
	}
}

func TestAdviceNamesOnlyCommandsThatReachTheCluster(t *testing.T) {
	// The agents alone give these, beside the reasons of the protocol.
	reasons := strings.Fields(`NoLeader NotHeard NotReachable StoreUnreachable NotStreaming OldTerm PendingRestart CertificateExpiring
		SettingsRejected SourceFailed UsersFailed StorageFailing VolumeFilling NoBackup ArbiterWaiting ArbiterFull OfALaterVersion`)
	for code := range ofAgents {
		reasons = append(reasons, string(code))
	}
	for barred, v := range map[string]*View{
		`kubectl|[{}]`:             {Target: "--dir shop"},
		`kubectl|[{}]|howdah logs`: {Target: "--agent db1:8008", NoLogs: true},
	} {
		for _, reason := range reasons {
			if _, next := advise(v, &Status{}, Finding{Reason: reason}); regexp.MustCompile(barred).MatchString(next) {
				t.Errorf("with %s, %s advises: %s", v.Target, reason, next)
			}
		}
	}
}

func TestReinitIsAdvisedOnlyWhereItCanWork(t *testing.T) {
	offered := func(v *View, follows bool, reason string) bool {
		_, next := advise(v, &Status{Follows: follows}, Finding{Reason: reason})
		return strings.Contains(next, "howdah reinit")
	}
	// The operator deletes the volume. Without it, the member's own agent must answer and agree.
	for reason, follows := range map[string]bool{"ForeignData": false, "NotHeard": false, "Recovering": true} {
		if !offered(whole(), follows, reason) || offered(&View{}, follows, reason) {
			t.Errorf("%s must advise reinit with a resource, and only then", reason)
		}
	}
	if !offered(&View{}, false, "Recovering") {
		t.Error("an agent can mend a damaged standby, and that is not advised")
	}
}
