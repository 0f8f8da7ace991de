package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/apiserver"
)

func TestRequests(t *testing.T) {
	server := apiserver.Start(t)
	for name, test := range map[string]func(*bench){
		"a value is acted on once":                 aValueIsActedOnOnce,
		"a rotation begins at once, and only once": aRotationBeginsAtOnceAndOnlyOnce,
		"a stalled first pass runs no request":     aStalledFirstPassRunsNoRequest,
		"a backup request runs once":               aBackupRequestRunsOnce,
	} {
		t.Run(name, func(t *testing.T) { test(newBench(t, server)) })
	}
}

func TestARequestRunsOnceAndNeverDiscardsTheLeader(t *testing.T) {
	s := newScene()
	s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: "shop-2/1", v1.AnnotationReplace: "shop-1"}
	if _, pending := pendingChange(s.resource, s.view()); pending {
		t.Error("a request was acted on before it reached status")
	}
	s.resource.Status.Requests = takeRequests(s.resource, s.view())
	if request, _ := pendingChange(s.resource, s.view()); request.Term != 4 || request.Candidate != "shop-2" || s.resource.Status.Requests[1].Refused == "" {
		t.Errorf("got %+v from %+v", request, s.resource.Status.Requests)
	}
	s.reports[0].Term++
	s.resource.Status.Requests = takeRequests(s.resource, s.view())
	if _, pending := pendingChange(s.resource, s.view()); pending {
		t.Error("the request outlived its term")
	}
}

func TestAForcedPromotionThatDoesNotBeginIsGivenUp(t *testing.T) {
	for _, begins := range []bool{false, true} {
		s := newScene()
		s.resource.Annotations = map[string]string{v1.AnnotationForcePromote: "shop-2"}
		pass := func(now time.Time) (again time.Time, pending bool) {
			s.resource.Status.Requests = takeRequests(s.resource, s.view())
			again = expireForce(s.resource.Status.Requests, s.view(), now)
			_, pending = pendingChange(s.resource, s.view())
			return again, pending
		}
		pass(friday)
		again, pending := pass(friday.Add(time.Second))
		if !pending || !again.Equal(friday.Add(time.Minute)) {
			t.Fatalf("at first it is %+v", s.resource.Status.Requests)
		}
		if begins {
			s.reports[2].Term++
		}
		if again, pending = pass(again); pending || !again.IsZero() || (s.resource.Status.Requests[0].Refused == "") != begins {
			t.Errorf("in the end it is %+v", s.resource.Status.Requests)
		}
	}
}

func TestAMemberOnAHostPathIsNotReplaced(t *testing.T) {
	s := newScene()
	s.resource.Annotations, s.resource.Spec.Storage.HostPath = map[string]string{v1.AnnotationReplace: "shop-2"}, &v1.HostPath{Path: "/data"}
	if request := takeRequests(s.resource, s.view())[0]; request.Refused == "" || len(request.Discard) > 0 {
		t.Errorf("got %+v", request)
	}
}

func TestOnlyASwitchoverByNameGoesToAMemberThatSortsDifferently(t *testing.T) {
	for value, refused := range map[string]bool{v1.AnyMember: true, "shop-2": false} {
		s := newScene()
		s.sorting("x", "", "x")
		s.resource.Annotations = map[string]string{v1.AnnotationSwitchover: value}
		if request := takeRequests(s.resource, s.view())[0]; refused != (request.Refused != "") {
			t.Errorf("got %+v", request)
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

func TestARestoreOfAUsedSequenceFails(t *testing.T) {
	s := newScene()
	for i := range s.reports {
		s.reports[i].Born, s.reports[i].Restores = true, 2
	}
	s.resource.Spec.Restore = &v1.Restore{Sequence: 1}
	if status := takeRestore(s.resource, s.view(), friday); status.Phase != v1.WorkFailed || !strings.HasSuffix(status.Message, "sequence to 3") {
		t.Errorf("it is %+v", status)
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

func TestThePastKeepsWhatGitPutsBack(t *testing.T) {
	remembered, _ := readPast(nil)
	for i := range 3 * pastLimit {
		remembered.remember("kind", fmt.Sprint(i))
		remembered.remember("kind", "in Git")
	}
	again, err := readPast(remembered.encode())
	if err != nil || !again.has("kind", "in Git") || again.has("kind", "0") || len(again.Requests["kind"]) != pastLimit+1 {
		t.Errorf("%d are remembered: %v", len(again.Requests["kind"]), err)
	}
	if _, err := readPast([]byte(`{"format": 2}`)); err == nil {
		t.Error("a later format was read")
	}
}

func aBackupRequestRunsOnce(b *bench) {
	b.must(v1.AddToScheme(b.Client.Scheme()))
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

func TestARestoreNamesTheArchiveThatItLeft(t *testing.T) {
	p := &v1.Postgresql{Spec: v1.PostgresqlSpec{Restore: &v1.Restore{Sequence: 1}}}
	p.Status.Restore = &v1.RestoreStatus{Sequence: 1, Phase: v1.WorkRunning, Member: "shop-0"}
	var v view
	v.members[0].name = "shop-0"
	for restores, archive := range []string{"abc-0", "abc-1"} {
		p.Status.Storages = []v1.StorageStatus{{Name: "main", Archive: archive}}
		v.newest = &report.Member{Restores: uint64(restores)}
		p.Status.Restore = takeRestore(p, &v, time.Now())
	}
	if status := p.Status.Restore; status.Phase != v1.WorkCompleted || status.PreviousArchive != "abc-0" {
		t.Errorf("the status is %+v", status)
	}
}
