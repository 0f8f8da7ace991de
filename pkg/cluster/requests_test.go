package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestRequests(t *testing.T) {
	runBenches(t, map[string]func(*bench){
		"a value is acted on once":                 aValueIsActedOnOnce,
		"a rotation begins at once, and only once": aRotationBeginsAtOnceAndOnlyOnce,
		"a stalled first pass runs no request":     aStalledFirstPassRunsNoRequest,
		"a backup request runs once":               aBackupRequestRunsOnce,
	})
}

// pass does what a pass does for the operations, and stores the result. It gives what the
// agents are told, and when the operator would come back.
func (s *scene) pass(now time.Time) (desired.State, time.Time) {
	p := &pass{Cluster: build.Cluster{Postgresql: s.resource}, view: *s.view(), now: now}
	keys := &corev1.Secret{}
	if s.operations.ledger.Format != 0 {
		keys.Data = map[string][]byte{build.LedgerKey: s.operations.ledger.Encode()}
	}
	p.openLedger(keys)
	p.advanceLedger(&userSecrets{})
	var state desired.State
	p.dispatch(&state)
	s.operations = p.view.operations
	s.resource.Status.Requests = p.findings.requests
	s.resource.Status.Restore = p.findings.restore
	return state, p.again
}

// judge gives the receipt of the scene's one annotation.
func (s *scene) judge() v1.RequestStatus {
	s.pass(friday)
	return s.resource.Status.Requests[0]
}

func (s *scene) setTerm(term ha.Term) {
	for i := range s.reports {
		s.reports[i].Term = term
	}
}

func TestARequestRunsOnceAndNeverDiscardsTheLeader(t *testing.T) {
	s := newScene()
	s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: "shop-2/1", v1.AnnotationReplace: "shop-1"}
	if state, _ := s.pass(friday); len(state.Operations) > 0 {
		t.Error("a request was acted on before it reached status")
	}
	state, _ := s.pass(friday)
	if state.Request != (ha.Request{Term: 4, Candidate: "shop-2"}) || s.resource.Status.Requests[1].Refused == "" {
		t.Errorf("got %+v from %+v", state.Request, s.resource.Status.Requests)
	}
	// The term goes back if the only member that knew the later one loses its pod.
	for _, term := range []ha.Term{5, 4} {
		s.setTerm(term)
		state, _ := s.pass(friday)
		if len(state.Operations) > 0 || s.resource.Status.Requests[0].Phase != v1.WorkCompleted {
			t.Errorf("in term %d it is %+v", term, s.resource.Status.Requests[0])
		}
	}
}

// The leader would not begin it, and it would strike whenever a standby got room.
func TestASwitchoverToFullDisksMustNameItsCandidate(t *testing.T) {
	for _, c := range []struct {
		value   string
		full    []int
		refused bool
	}{
		{"any", []int{0, 2}, true},
		{"shop-2", []int{0, 2}, false},
		{"any", []int{0}, false},
		{"any", []int{0, 1, 2}, false},
	} {
		s := newScene()
		s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: c.value}
		for _, ordinal := range c.full {
			s.reports[ordinal].Reason = string(ha.ReasonLowDisk)
		}
		if receipt := s.judge(); (receipt.Refused != "") != c.refused {
			t.Errorf("with %v full, the receipt is %+v", c.full, receipt)
		}
	}
}

// A write of the ledger in the pass that judges a switchover would delay it.
func TestANewRequestWaitsForNoWriteOfTheLedger(t *testing.T) {
	s := newScene()
	s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: "any/1"}
	s.pass(friday)
	s.setTerm(5)
	s.pass(friday)
	s.pass(friday)
	before := string(s.operations.ledger.Encode())
	s.resource.Annotations[v1.AnnotationSwitchover] = "any/2"
	s.pass(friday)
	if after := string(s.operations.ledger.Encode()); after != before {
		t.Errorf("%s has become %s", before, after)
	}
}

func TestARequestThatIsTakenOutIsWithdrawn(t *testing.T) {
	s := newScene()
	s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: "any"}
	s.pass(friday)
	if state, _ := s.pass(friday); state.Request != (ha.Request{Term: 4}) {
		t.Fatalf("at first the agents are told %+v", state.Request)
	}
	s.resource.Annotations = nil
	if state, _ := s.pass(friday); len(state.Operations)+len(s.operations.ledger.Operations) > 0 {
		t.Errorf("the ledger has %+v", s.operations.ledger)
	}
}

// Earlier operators stored receipts with no phase, and no operations.
func TestWhatAnEarlierOperatorTookIsFinishedAndNotRepeated(t *testing.T) {
	receipt := func(annotation, value string, edit func(*v1.RequestStatus)) v1.RequestStatus {
		r := v1.RequestStatus{Annotation: annotation, Value: value}
		edit(&r)
		return r
	}
	inTerm := func(term int64) func(*v1.RequestStatus) {
		return func(r *v1.RequestStatus) {
			r.Term = term
			if r.Annotation == v1.AnnotationForcePromote {
				r.Expires = stamp(friday.Add(time.Duration(term-4)*time.Hour + time.Second))
			}
		}
	}
	restarting := func(postmaster string) func(*v1.RequestStatus) {
		return func(r *v1.RequestStatus) { r.Restart = []string{postmaster} }
	}
	discarding := func(uid types.UID) func(*v1.RequestStatus) {
		return func(r *v1.RequestStatus) { r.Discard = []types.UID{uid} }
	}
	for _, c := range []struct {
		receipt v1.RequestStatus
		want    v1.WorkPhase
	}{
		{receipt(v1.AnnotationSwitchover, "shop-2", inTerm(4)), v1.WorkRunning},
		{receipt(v1.AnnotationSwitchover, "shop-2", inTerm(3)), v1.WorkCompleted},
		{receipt(v1.AnnotationForcePromote, "shop-2", inTerm(4)), v1.WorkRunning},
		{receipt(v1.AnnotationForcePromote, "shop-2", inTerm(3)), v1.WorkCompleted},
		{receipt(v1.AnnotationRestart, "all", restarting("present")), v1.WorkRunning},
		{receipt(v1.AnnotationRestart, "all", restarting("earlier")), v1.WorkCompleted},
		{receipt(v1.AnnotationReplace, "shop-2", discarding("")), v1.WorkRunning},
		{receipt(v1.AnnotationReplace, "shop-2", discarding("earlier")), v1.WorkCompleted},
		{receipt(v1.AnnotationReplace, "shop-2", func(r *v1.RequestStatus) { r.Refused = "it was refused" }), ""},
	} {
		s := newScene()
		for i := range s.reports {
			s.reports[i].Started = "present"
		}
		s.resource.Annotations = map[string]string{c.receipt.Annotation: c.receipt.Value}
		s.resource.Status.Requests = []v1.RequestStatus{c.receipt}
		got := s.judge()
		runs := len(s.operations.ledger.Running()) == 1
		if got.Phase != c.want || runs != (c.want == v1.WorkRunning) {
			t.Errorf("%+v becomes %+v", c.receipt, got)
		}
	}
}

func TestAForcedPromotionThatDoesNotBeginIsGivenUp(t *testing.T) {
	for _, begins := range []bool{false, true} {
		s := newScene()
		s.resource.Annotations = map[string]string{v1.AnnotationForcePromote: "shop-2"}
		s.pass(friday)
		state, again := s.pass(friday.Add(time.Second))
		if !state.Request.Force || !again.Equal(friday.Add(time.Minute)) {
			t.Fatalf("at first it is %+v", s.resource.Status.Requests)
		}
		if begins {
			s.reports[2].Term++
		}
		state, again = s.pass(again)
		receipt := s.resource.Status.Requests[0]
		if state.Request.Force || !again.IsZero() || (receipt.Refused == "") != begins {
			t.Errorf("in the end it is %+v", receipt)
		}
	}
}

func TestAForcedPromotionThatExpiredWhileTheOperatorWasDownIsNotSent(t *testing.T) {
	s := newScene()
	s.resource.Annotations = map[string]string{v1.AnnotationForcePromote: "shop-2"}
	s.pass(friday)
	if state, _ := s.pass(friday.Add(time.Hour)); state.Request.Force {
		t.Errorf("the agents are told %+v", state.Request)
	}
}

func TestAMemberOnAHostPathIsNotReplaced(t *testing.T) {
	s := newScene()
	s.resource.Annotations = map[string]string{v1.AnnotationReplace: "shop-2"}
	s.resource.Spec.Storage.HostPath = &v1.HostPath{Path: "/data"}
	if request := s.judge(); request.Refused == "" || len(request.Discard) > 0 {
		t.Errorf("got %+v", request)
	}
}

func TestOnlyASwitchoverByNameGoesToAMemberThatSortsDifferently(t *testing.T) {
	for value, refused := range map[string]bool{v1.AnyMember: true, "shop-2": false} {
		s := newScene()
		s.sorting("x", "", "x")
		s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: value}
		if request := s.judge(); refused != (request.Refused != "") {
			t.Errorf("got %+v", request)
		}
	}
}

func restoreScene(restores uint64, sequence int64) *scene {
	s := newScene()
	for i := range s.reports {
		s.reports[i].Born = true
		s.reports[i].Restores = restores
	}
	s.resource.Spec.Restore = &v1.Restore{Sequence: sequence}
	return s
}

func TestARestoreOfAUsedSequenceFails(t *testing.T) {
	s := restoreScene(2, 1)
	s.pass(friday)
	state, _ := s.pass(friday)
	status := s.resource.Status.Restore
	advises := strings.HasSuffix(status.Message, "sequence to 3")
	if status.Phase != v1.WorkFailed || !advises || len(state.Operations) > 0 {
		t.Errorf("it is %+v", status)
	}
}

func TestARestoreNamesTheArchiveThatItLeft(t *testing.T) {
	s := restoreScene(0, 1)
	for i, archive := range []string{"abc-0", "abc-1", "abc-2"} {
		s.resource.Status.Storages = []v1.StorageStatus{{Name: "main", Archive: archive}}
		s.reports[1].Restores = uint64(i / 2)
		s.pass(friday)
	}
	if status := s.resource.Status.Restore; status.Phase != v1.WorkCompleted || status.PreviousArchive != "abc-1" {
		t.Errorf("the status is %+v", status)
	}
}

func TestARestoreThatIsGivenUpIsNotSentAgain(t *testing.T) {
	for want, giveUp := range map[v1.WorkPhase]func(*scene){
		v1.WorkSkipped: func(s *scene) { s.resource.Spec.Restore = nil },
		v1.WorkFailed:  func(s *scene) { s.reports[0].Restore = report.Work{Order: "1", Failure: "no such target"} },
	} {
		s := restoreScene(0, 1)
		s.pass(friday)
		state, _ := s.pass(friday)
		if o, _, sent := operation.Find[operation.Restore](state.Operations); !sent || o.Member != "shop-0" {
			t.Fatalf("at first the agents are told %+v", state.Operations)
		}
		giveUp(s)
		s.pass(friday)

		// The member forgets its failure, Git puts the request back, and the ledger is lost.
		s.reports[0].Restore = report.Work{}
		s.resource.Spec.Restore = &v1.Restore{Sequence: 1}
		s.operations = operations{}
		state, _ = s.pass(friday)
		status := s.resource.Status.Restore
		if status.Phase != want || status.Message == "" || len(state.Operations) > 0 {
			t.Errorf("it is %+v, want %s", status, want)
		}

		s.reports[1].Restores = 1
		s.pass(friday)
		if status := s.resource.Status.Restore; status.Phase != v1.WorkCompleted {
			t.Errorf("one that has happened all the same is %+v", status)
		}
	}
}

func aValueIsActedOnOnce(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	b.runLeader()
	b.runMember(report.Member{Name: "shop-2", Role: report.Standby})
	claim := b.addClaim("shop-2")
	b.await("shop", "the claim to be seen", func(s *v1.PostgresqlStatus) bool {
		return slices.ContainsFunc(s.Objects, func(o v1.ObjectStatus) bool { return o.Name == claim.Name })
	})
	if request := b.annotate(v1.AnnotationReplace, "shop-2"); !slices.Contains(request.Discard, claim.UID) {
		b.t.Fatalf("at first it is %+v", request)
	}
	for _, annotation := range []string{v1.AnnotationReplace, v1.AnnotationForcePromote} {
		b.annotate(annotation, "shop-2")
		b.annotate(annotation, "shop-1/later")
		if request := b.annotate(annotation, "shop-2"); request.Refused != seenBefore {
			b.t.Errorf("put back, it is %+v", request)
		}
	}

	b.applyAgain("")
	b.runLeader()
	if request := b.annotate(v1.AnnotationReplace, "shop-1/later"); request.Refused != seenBefore {
		b.t.Errorf("on a new resource it is %+v", request)
	}
	if request := b.annotate(v1.AnnotationReplace, "shop-1/new"); request.Refused != "" {
		b.t.Errorf("a new value is %+v", request)
	}
}

func aRotationBeginsAtOnceAndOnlyOnce(b *bench) {
	b.create(resourceOf("shop", "users: [{name: app}]"))
	b.start()
	b.awaitSeen()
	// howdah rotate reads the Secret as soon as status has the request.
	for _, step := range [][2]string{{"app/1", "app/1"}, {"app/2", "app/2"}, {"app/1", "app/2"}} {
		b.annotate(v1.AnnotationRotate, step[0])
		var secret corev1.Secret
		b.must(b.get("shop.app", &secret))
		if rotation := secret.Annotations[layout.RotationAnnotation]; !strings.Contains(rotation, step[1]) {
			b.t.Errorf("after %s the Secret has %s", step[0], rotation)
		}
	}
}

func aStalledFirstPassRunsNoRequest(b *bench) {
	resource := b.object(resourceOf("shop", "parameters: {port: 1}"))
	resource.SetAnnotations(map[string]string{v1.AnnotationReplace: "shop-2"})
	b.must(b.Client.Create(b.t.Context(), resource))
	b.start()
	b.awaitStalled("shop", "port")
	b.must(b.setSpec(""))
	b.awaitSeen()
	if request := b.annotate(v1.AnnotationReplace, "shop-2"); request.Refused != createdWithIt {
		b.t.Errorf("it is %+v", request)
	}
}

func aBackupRequestRunsOnce(b *bench) {
	b.create(resourceOf("shop", withStorage))
	b.requestBackup("before-migration", "")
	b.start()
	b.awaitSeen()
	b.runLeader()
	backup := b.awaitBackup("before-migration", v1.WorkRunning)
	backup.Status.Phase = v1.WorkCompleted
	b.must(b.Client.Status().Update(b.t.Context(), backup))
	b.awaitQuiet()

	b.must(b.Client.Delete(b.t.Context(), backup))
	b.requestBackup("before-migration", "")
	b.awaitBackup("before-migration", v1.WorkSkipped)
	b.requestBackup("shop-a-20270101-030000", ownLabels)
	b.awaitBackup("shop-a-20270101-030000", v1.WorkSkipped)
	b.requestBackup("another", "")
	b.awaitBackup("another", v1.WorkRunning)

	// Only the storage is left, so nothing remembers the requests that Git holds.
	rebuilt := newBench(b.t, b.Server)
	rebuilt.requestBackup("before-migration", "")
	rebuilt.create(resourceOf("shop", withStorage+", source: {backup: {volume: {claimName: c}}}"))
	rebuilt.start()
	rebuilt.awaitBackup("before-migration", v1.WorkSkipped)
}
