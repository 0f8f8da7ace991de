package health

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// checkCase changes a well cluster, and says what a check then finds. A check that both the
// operator and the command line run must find the same for both.
type checkCase struct {
	when    string
	arrange func(*scene)
	// want has the severity, the reason and the members of each finding.
	want string
}

const nothingFound = ""

// all arranges several things in turn.
func all(steps ...func(*scene)) func(*scene) {
	return func(s *scene) {
		for _, step := range steps {
			step(s)
		}
	}
}

var (
	obstructed = (*scene).obstruct
	stopped    = (*scene).stopAll
	following  = (*scene).follow
)

func says(ordinal int, reason ha.ReasonCode) func(*scene) {
	return func(s *scene) { s.say(ordinal, reason) }
}

func notices(ordinal int, reason report.NoticeReason, isWarning bool) func(*scene) {
	return func(s *scene) { s.report(ordinal).Notices = []report.Notice{{Reason: reason, Warning: isWarning}} }
}

func seeds(ordinal int, work report.Work) func(*scene) {
	return func(s *scene) { s.report(ordinal).Seed = work }
}

func imports(progress report.Import) func(*scene) {
	return func(s *scene) { s.report(0).Import = &progress }
}

func archives(account report.Archive) func(*scene) { return func(s *scene) { s.archive(account) } }

func isExternal(outcome ExternalServer) func(*scene) { return func(s *scene) { s.external(outcome) } }

func drilled(drill v1.DrillStatus) func(*scene) { return func(s *scene) { s.pass.Drill = &drill } }

func restores(phase v1.WorkPhase) func(*scene) {
	return func(s *scene) { s.pass.Restore = &v1.RestoreStatus{Phase: phase} }
}

func hasObject(state v1.ObjectState) func(*scene) {
	return func(s *scene) { s.pass.Objects = []v1.ObjectStatus{{State: state}} }
}

func certificateEndsIn(left time.Duration) func(*scene) {
	return func(s *scene) { s.Certificates = map[string]time.Time{"server": s.Time.Add(left)} }
}

func hibernating(s *scene)   { s.Resource.Spec.Hibernate = true }
func noStatefulSet(s *scene) { s.pass.StatefulSet = nil }
func storeDown(s *scene)     { s.Agents["shop-1"].StoreFailure = "refused" }
func shortLived(s *scene)    { s.Resource.Spec.TLS.Lifetime = "2h" }
func newUsers(s *scene)      { s.pass.UsersRevision = "newer" }
func notAsked(s *scene)      { s.Silent = map[string]string{"shop-1": "timeout"} }
func replacing(s *scene)     { s.pass.Step = ReasonReplacingPod.Because("replacing") }
func twoPodsReady(s *scene)  { s.pass.StatefulSet.Status.ReadyReplicas = 2 }

func specNotActedOn(s *scene) {
	s.pass.PodsDeclared = false
	s.pass.Revision = ""
	s.pass.UsersRevision = ""
}

func userRefused(s *scene) {
	s.leading().UserFailures = []users.Failure{{Kind: users.KindRole, Name: "app", Message: "no"}}
}

func notVoting(s *scene) {
	s.leading().Standbys[0].Voter = false
	s.everywhere(func(c *report.Cluster) { c.Members[1].Voter = false })
}

var (
	restorable = report.Archive{Survey: &report.Survey{From: time.Unix(1, 0)}}
	filling    = report.Archive{Filling: true, Failure: "denied", Survey: &report.Survey{}}
	failing    = report.Archive{Failure: "denied", Survey: &report.Survey{}}
	copying    = report.Work{Step: "copying"}
	copyFailed = report.Work{Failure: "denied"}
)

// checkCases go by the name of the check's function.
var checkCases = map[string][]checkCase{
	"sourceMismatch": {
		{"the pass has the choices", func(s *scene) {
			s.pass.SourceMismatch = ReasonSourceMismatch.Because("choose")
		}, "critical SourceMismatch"},
	},
	"obstacle": {
		{"the pass met one", obstructed, "warning WaitingForSecret"},
	},
	"volumesLost": {
		{"the pass has the choices", func(s *scene) {
			s.pass.VolumesLost = ReasonVolumesLost.Because("choose")
		}, "critical VolumesLost"},
	},
	"initdbHeldBack": {
		{"there are backups", notices(1, report.BackupsFound, true), "critical BackupsFound"},
		{"there may be backups", notices(1, report.StorageUnreadable, true), "critical StorageUnreadable"},
		{"the notice is another", notices(1, report.WritesNotDurable, true), nothingFound},
		{"the notice is of an old term", all(notices(1, report.BackupsFound, true), func(s *scene) {
			s.report(1).Term = 1
		}), nothingFound},
	},
	"restoring": {
		{"a restore runs", restores(v1.WorkRunning), "notice Restoring"},
		{"it has ended", restores(v1.WorkCompleted), nothingFound},
	},
	"rolloutStep": {
		{"there is a step", replacing, "notice ReplacingPod"},
	},
	"hibernationBegun": {
		{"the spec was acted on", hibernating, "critical Hibernated"},
		{"it was not", all(hibernating, specNotActedOn), nothingFound},
	},
	"obstacleBeforePods": {
		{"nothing was made", all(obstructed, noStatefulSet, (*scene).removePods), "warning WaitingForSecret"},
		{"there is a StatefulSet", all(obstructed, stopped), nothingFound},
		{"a leader outlives its StatefulSet", all(obstructed, noStatefulSet), nothingFound},
	},
	"copyingSource": {
		{"a new cluster copies", all(stopped, seeds(1, copying)), "critical CopyingSource shop-1"},
		{"a standby cluster follows", all(following, seeds(0, copying)), nothingFound},
	},
	"leaderless": {
		{"nobody says why", stopped, "critical NoLeader"},
		{"a member that runs comes first", all(stopped, says(2, ha.ReasonWaitingForVoters), func(s *scene) {
			s.removePod(0)
		}), "critical WaitingForVoters shop-2, critical PodMissing shop-0"},
		{"the server runs elsewhere", all((*scene).removePods, isExternal(ExternalServer{})), nothingFound},
	},
	"memberInTrouble": {
		{"a standby has a reason", says(1, ha.ReasonLowDisk), "warning LowDisk shop-1"},
		{"the leader waits", says(0, ha.ReasonWaitingForStandbys), "critical WaitingForStandbys shop-0"},
		{"a standby does not vote", notVoting, "warning NotStreaming shop-1"},
		{"a standby cluster has no voters", all(notVoting, following), nothingFound},
		{"there is no leader", all(stopped, says(1, ha.ReasonElecting)), nothingFound},
	},
	"restartPending": {
		{"a parameter waits", func(s *scene) {
			s.report(1).PendingRestart = []string{"max_connections"}
		}, "notice PendingRestart shop-1"},
		{"another member could not start with it", func(s *scene) {
			s.report(1).PendingRestart = []string{"max_connections"}
			s.report(2).Rejected = "no"
		}, nothingFound},
	},
	"agentNotReachable": {
		{"only the command line misses it", notAsked, "notice NotReachable shop-1"},
		{"everyone misses it", all(notAsked, func(s *scene) { s.silence(1) }), nothingFound},
		{"no agent answers", all(notAsked, func(s *scene) { s.Agents = nil }), nothingFound},
	},
	"storeUnreachable": {
		{"a member cannot reach it", storeDown, "warning StoreUnreachable shop-1"},
		{"that is its reason already", all(storeDown, says(1, ha.ReasonWaitingForStore)), nothingFound},
	},
	"clientsLockedOut": {
		{"the leader has no rules", func(s *scene) {
			s.report(0).WithoutRules = true
		}, "critical SettingsRejected shop-0"},
		{"it has earlier ones", func(s *scene) { s.report(0).Rejected = "no" }, nothingFound},
	},
	"settingsRejected": {
		{"PostgreSQL refused them", func(s *scene) { s.report(2).Rejected = "no" }, "warning SettingsRejected shop-2"},
	},
	"foreignData": {
		{"the volume is another's", says(1, ha.ReasonForeignData), "warning ForeignData shop-1"},
		{"the record is another's", says(1, ha.ReasonForeignRecord), "warning ForeignRecord shop-1"},
		{"the member mends itself", says(1, ha.ReasonCloning), nothingFound},
	},
	"memberNotices": {
		{"a promise is broken", notices(1, report.WritesNotDurable, true), "warning WritesNotDurable shop-1"},
		{"none is", notices(0, report.UnloggedTables, false), "notice UnloggedTables shop-0"},
	},
	"importing": {
		{"the copy catches up", imports(report.Import{}), "critical Importing"},
		{"it keeps up", imports(report.Import{Ready: true}), "critical WaitingForCutOver"},
		{"it has failed", imports(report.Import{Failure: "DDL"}), "critical ImportFailed"},
	},
	"importFailed": {
		{"the import has failed", imports(report.Import{Failure: "DDL"}), "critical ImportFailed"},
		{"it goes on", imports(report.Import{Ready: true}), nothingFound},
	},
	"sourceFailed": {
		{"a new cluster gets no data", all(stopped, seeds(1, copyFailed)), "critical SourceFailed shop-1"},
		{"the cluster has data", seeds(1, copyFailed), nothingFound},
	},
	"sourceFailedForAll": {
		{"nobody else tries", all(stopped, seeds(1, copyFailed)), "critical SourceFailed shop-1"},
		{"another member tries", all(stopped, seeds(1, copyFailed), seeds(2, copying)), nothingFound},
		{"another has succeeded", all(stopped, seeds(1, copyFailed), func(s *scene) {
			s.report(0).Born = true
		}), nothingFound},
	},
	"demotionPending": {
		{"it takes writes, and is told to follow", func(s *scene) {
			s.Resource.Spec.Source = &v1.Source{Cluster: "other", Standby: true}
		}, "notice Demoting"},
		{"it follows", following, nothingFound},
	},
	"foreignSource": {
		{"the leader has found another database", says(0, ha.ReasonForeignSource), "warning ForeignSource"},
	},
	"promotionPending": {
		{"the source has been taken out", all(following, func(s *scene) {
			s.Resource.Spec.Source = nil
		}), "critical Promoting"},
		{"it is meant to follow", following, nothingFound},
	},
	"commitsWait": {
		{"standbys are missing", func(s *scene) { s.leading().Commits = false }, "critical WaitingForStandbys"},
		{"a standby cluster takes no commits", following, nothingFound},
	},
	"notPublished": {
		{"the Service is of an old term", func(s *scene) {
			s.leading().Published = false
			s.Published = new(ha.Term(1))
		}, "critical NotPublished"},
		{"it is of this term", func(s *scene) { s.Published = new(ha.Term(2)) }, nothingFound},
	},
	"usersNotSynced": {
		{"they have changed", newUsers, "warning SyncingUsers"},
		{"they were never synced", all(specNotActedOn, func(s *scene) {
			s.leading().UsersRevision = ""
		}), "warning SyncingUsers"},
		{"the spec was not acted on", specNotActedOn, nothingFound},
		{"a standby cluster cannot sync", following, nothingFound},
	},
	"passwordMissing": {
		{"a user's Secret is missing", all(obstructed, func(s *scene) {
			s.pass.PasswordMissing = true
		}), "warning WaitingForSecret"},
		{"another Secret is", obstructed, nothingFound},
	},
	"usersFailed": {
		{"PostgreSQL refused one", userRefused, "warning UsersFailed"},
	},
	"obstacleBeforeConnecting": {
		{"the server is untried", all(isExternal(ExternalServer{}), obstructed), "warning WaitingForSecret"},
		{"it has answered", all(isExternal(ExternalServer{Revision: "users"}), obstructed), nothingFound},
	},
	"connectionFailed": {
		{"the login failed", isExternal(ExternalServer{Trouble: "denied"}), "critical ConnectionFailed"},
	},
	"externalUsersNotSynced": {
		{"the server is untried", isExternal(ExternalServer{}), "warning SyncingUsers"},
		{"it has older users", isExternal(ExternalServer{Revision: "older"}), "warning SyncingUsers"},
		{"it has these", isExternal(ExternalServer{Revision: "users"}), nothingFound},
	},
	"statefulSetMissing": {
		{"there is none", noStatefulSet, "warning StatefulSetMissing"},
	},
	"hibernated": {
		{"the spec says so", hibernating, "critical Hibernated"},
	},
	"memberNotAtWork": {
		{"a standby does not vote", notVoting, "warning NotStreaming shop-1"},
		{"a pod is missing", func(s *scene) { s.removePod(2) }, "warning PodMissing shop-2"},
		{"a member is to go", func(s *scene) { s.pass.Members[2].Wanted = false }, "notice ScalingDown"},
		{"a member works despite its reason", says(1, ha.ReasonLowDisk), nothingFound},
	},
	"podsNotReady": {
		{"one is not", twoPodsReady, "warning PodsNotReady"},
	},
	"settingsOnTheirWay": {
		{"a member has older ones", func(s *scene) { s.report(1).Revision = "older" }, "notice ApplyingSettings"},
		{"an arbiter takes none", func(s *scene) {
			s.report(1).Revision = ""
			s.pass.Members[1].Arbiter = true
		}, nothingFound},
	},
	"objectChanging": {
		{"a claim grows", hasObject(v1.ObjectResizing), "notice Resizing"},
		{"an object is being deleted", hasObject(v1.ObjectTerminating), "notice Terminating"},
		{"a claim is kept", hasObject(v1.ObjectRetained), nothingFound},
	},
	"poolersNotReady": {
		{"the pass waits for them", func(s *scene) {
			s.pass.Poolers = ReasonWaitingForPoolers.Because("one of two")
		}, "notice WaitingForPoolers"},
	},
	"changePending": {
		{"a CA is handed out", func(s *scene) {
			s.pass.Pending = ReasonIntroducingCA.Because("until tomorrow")
		}, "notice IntroducingCA"},
	},
	"volumeFilling": {
		{"WAL piles up", archives(filling), "warning VolumeFilling"},
		{"it has only begun to", archives(failing), nothingFound},
	},
	"storageFailing": {
		{"writes are refused", archives(failing), "warning StorageFailing"},
		{"the volume is filling already", archives(filling), nothingFound},
	},
	"nothingArchived": {
		{"there is no leader", all(archives(restorable), stopped), "warning NoPrimary"},
		{"it is a standby cluster", all(archives(restorable), following), nothingFound},
		{"there is no storage", stopped, nothingFound},
	},
	"noBackup": {
		{"none leads to the present", archives(report.Archive{Survey: &report.Survey{}}), "warning NoBackup"},
		{"one does", archives(restorable), nothingFound},
		{"the storage fails", archives(failing), nothingFound},
	},
	"drillNotPassed": {
		{"the last one failed", drilled(v1.DrillStatus{Failure: "damaged"}), "warning DrillFailed"},
		{"none has ended", drilled(v1.DrillStatus{}), "notice NotRunYet"},
		{"the last one passed", drilled(v1.DrillStatus{LastSuccess: &metav1.Time{}}), nothingFound},
	},
	"paused": {
		{"the record says so", func(s *scene) { s.report(0).Paused = true }, "warning Paused"},
	},
	"certificateExpiring": {
		{"an hour is left", certificateEndsIn(time.Hour), "warning CertificateExpiring"},
		{"eight days are left", certificateEndsIn(8 * 24 * time.Hour), nothingFound},
		{"a short life was chosen", all(shortLived, certificateEndsIn(time.Hour)), nothingFound},
		{"that life is over", all(shortLived, certificateEndsIn(-time.Hour)), "warning CertificateExpiring"},
	},
	"notReporting": {
		{"a member has stored an earlier term", all(reported, (*scene).strand), "warning NotReporting shop-2"},
		{"a leader has stopped since", all(reported, stopped), "warning NotReporting shop-0"},
		{"all have stored what they say", reported, nothingFound},
	},
	"sidecarFailing": {
		{"it has no image", waiting(1, "extra", "ErrImagePull", "not found"), "warning SidecarFailing shop-1"},
		{"it waits for its turn", waiting(1, "extra", "PodInitializing", ""), nothingFound},
	},
	"containerKilledForMemory": {
		{"a minute ago", ended(1, runtimeOOMKilled, time.Minute), "warning KilledForMemory shop-1"},
		{"an hour ago", ended(1, runtimeOOMKilled, time.Hour), nothingFound},
		{"it ended otherwise", ended(1, "Error", time.Minute), nothingFound},
	},
	"rolloutStopped": {
		{"a member has crashed", func(s *scene) {
			s.pass.Step = ReasonRolloutStopped.Because("it crashed")
		}, "warning RolloutStopped"},
		{"it goes on", replacing, nothingFound},
	},
	"operatorBehind": {
		{"it missed an election", all(reported, func(s *scene) {
			s.Resource.Status.Term = 1
		}), "warning OperatorBehind"},
		{"it has another leader", all(reported, func(s *scene) {
			s.Resource.Status.Leader = ""
		}), "warning OperatorBehind"},
		{"it has what was reported", reported, nothingFound},
		{"it missed an edit", func(s *scene) { s.Resource.Generation++ }, "warning OperatorBehind"},
		{"there is no operator", func(s *scene) { s.Resource = nil }, nothingFound},
	},
}

func (c check) name() string {
	function := runtime.FuncForPC(reflect.ValueOf(c.run).Pointer())
	return strings.TrimPrefix(path.Ext(function.Name()), ".")
}

// factsFor gathers the facts for each of those who run a check.
func (s *scene) factsFor(c check) map[string]*facts {
	gathered := map[string]*facts{}
	if c.by&operator != 0 {
		gathered["the operator"] = factsOfPass(s.pass)
	}
	if c.by&commandLine != 0 {
		gathered["the command line"] = factsOfView(s.View, Judge(s.View))
	}
	return gathered
}

func summarize(found []Finding) string {
	var summaries []string
	for _, f := range found {
		summary := fmt.Sprintf("%s %s %s", f.Severity, f.Reason, strings.Join(f.Members, " "))
		summaries = append(summaries, strings.TrimSpace(summary))
	}
	return strings.Join(summaries, ", ")
}

func TestEachCheck(t *testing.T) {
	for _, c := range checks {
		for _, test := range checkCases[c.name()] {
			t.Run(c.name()+"/"+test.when, func(t *testing.T) {
				s := newScene()
				test.arrange(s)
				for who, f := range s.factsFor(c) {
					if got := summarize(c.run(f)); got != test.want {
						t.Errorf("%s finds %q, want %q", who, got, test.want)
					}
				}
			})
		}
	}
}

func TestEachCheckHasACaseInWhichItFindsSomething(t *testing.T) {
	for _, c := range checks {
		finds := func(test checkCase) bool { return test.want != nothingFound }
		if !slices.ContainsFunc(checkCases[c.name()], finds) {
			t.Errorf("add a case for %s to checkCases", c.name())
		}
	}
	for name := range checkCases {
		if !slices.ContainsFunc(checks, func(c check) bool { return c.name() == name }) {
			t.Errorf("%s has cases, and no row in the table of checks", name)
		}
	}
}

func TestTheOperatorRunsExactlyTheChecksThatAffectACondition(t *testing.T) {
	for _, c := range checks {
		runs, affects := c.by&operator != 0, c.affects != noCondition
		if runs != affects {
			t.Errorf("%s: the operator runs it: %t; it affects a condition: %t", c.name(), runs, affects)
		}
	}
}

func TestNoCheckFindsAnythingInAWellCluster(t *testing.T) {
	for _, c := range checks {
		s := newScene()
		if c.affects == externalReady {
			s.external(ExternalServer{Revision: "users"})
		}
		for who, f := range s.factsFor(c) {
			if got := summarize(c.run(f)); got != nothingFound {
				t.Errorf("with %s, %s finds %q", c.name(), who, got)
			}
		}
	}
}
