package cluster

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/usersync"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// In each of these the operator dies after every single write, from the request to its end.
func TestOperationsAreResumedAndDoneOnce(t *testing.T) {
	runBenches(t, map[string]func(*bench){
		"a switchover":  aSwitchoverSurvivesDeaths,
		"a restart":     aRestartSurvivesDeaths,
		"a replacement": aReplacementSurvivesDeaths,
		"a rotation":    aRotationSurvivesDeaths,
		"a backup":      aBackupSurvivesDeaths,
		"a restore":     aRestoreSurvivesDeaths,
	})
}

// agents play two members. Unlike real ones they carry out whatever they are newly handed,
// without comparing it with their state, so that a second hand-over is counted.
type agents struct {
	*bench
	reports [2]report.Member
	// handed is what the desired state held when it was last read.
	handed string
	done   int
}

// runPair has shop-0 lead and shop-1 stream, and leaves the operator stopped.
func (b *bench) runPair(spec string) *agents {
	b.t.Helper()
	b.create(resourceOf("shop", "instances: 2, "+spec))
	b.start()
	b.awaitSeen()
	a := &agents{bench: b}
	for i, role := range []report.Role{report.Primary, report.Standby} {
		name := fmt.Sprint("shop-", i)
		a.reports[i] = report.Member{
			Format:    report.Format,
			Name:      name,
			Pod:       string(b.runMember(report.Member{Name: name}).UID),
			Role:      role,
			Streaming: role == report.Standby,
			Term:      1,
			Leader:    "shop-0",
			Born:      true,
			Started:   name + " at first",
			Revision:  b.desiredState().Revision(),
		}
	}
	standby := report.Replica{Name: "shop-1", Streaming: true, Voter: true}
	a.reports[0].Leading = &report.Leading{Commits: true, Published: true, Standbys: []report.Replica{standby}}
	a.publish()
	b.await("shop", "a leader", func(s *v1.PostgresqlStatus) bool { return s.Leader == "shop-0" && s.Origin.Accepted })
	b.awaitQuiet()
	b.stop()
	return a
}

func (a *agents) publish() {
	for _, self := range a.reports {
		value, err := json.Marshal(self)
		a.must(err)
		a.patch(&corev1.ConfigMap{}, layout.Reports("shop"), fmt.Sprintf(`{"data": {%q: %q}}`, self.Name, value))
	}
}

func (a *agents) carryOut() {
	assigned := a.desiredState().Assigned()
	handed := ""
	for _, o := range assigned {
		handed += fmt.Sprintf("%s %+v;", o.ID, o.Parameters)
	}
	if handed == a.handed {
		return
	}
	a.handed = handed
	for _, o := range assigned {
		a.done++
		switch p := o.Parameters.(type) {
		case operation.Switchover:
			a.reports[0].Term++
			a.reports[1].Term++
		case operation.Restart:
			a.reports[ordinalOf(p.Member)].Started += ", and again"
		case operation.Backup:
			result := &report.Backup{ID: "b1", Began: time.Now(), Ended: time.Now()}
			a.reports[ordinalOf(o.Member)].Backup = report.Work{Order: string(o.ID), Backup: result}
		case operation.Restore:
			a.reports[0].Restores = p.Sequence
			a.reports[1].Restores = p.Sequence
		}
	}
	a.publish()
}

// dieUntil starts operators that can each make one write, until the end has come. One more then
// runs freely, after which the agents must have been handed the given number of operations.
func (a *agents) dieUntil(handedOver int, ended func() bool) {
	a.t.Helper()
	for deaths := 0; !ended(); deaths++ {
		if deaths > 30 {
			a.t.Fatalf("it does not end; the status is %+v", a.status())
		}
		a.allowed.Store(1)
		a.start()
		wait.For(a.t, "a write", func() error {
			if a.allowed.Load() > 0 {
				return fmt.Errorf("there is none, and the status is %+v", a.status())
			}
			return nil
		})
		a.awaitQuiet()
		a.stop()
		a.carryOut()
	}
	a.allowed.Store(1 << 40)
	a.start()
	a.must(a.changeSpec("look-again"))
	a.awaitSeen()
	a.awaitQuiet()
	a.carryOut()
	if a.done != handedOver || a.handed != "" || !ended() {
		a.t.Errorf("%d were handed over, and %q still is; the status is %+v", a.done, a.handed, a.status())
	}
}

// changeSpec changes the spec in a way that disturbs no member, so that a test can wait for a whole pass.
func (a *agents) changeSpec(value string) error {
	return a.mergeIntoResource(fmt.Sprintf(`{"spec": {"services": {"primary": {"annotations": {"a": %q}}}}}`, value))
}

func (a *agents) mergeIntoResource(patch string) error {
	change := client.RawPatch(types.MergePatchType, []byte(patch))
	return a.Client.Patch(a.t.Context(), a.object(resourceOf("shop", "")), change)
}

func (a *agents) status() v1.PostgresqlStatus {
	resource := newResource()
	a.must(a.get("shop", resource))
	p, _ := decode(resource)
	return p.Status
}

func (a *agents) ask(annotation, value string) {
	a.must(a.mergeIntoResource(fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, annotation, value)))
}

func (a *agents) requestIsCompleted() bool {
	requests := a.status().Requests
	return len(requests) == 1 && requests[0].Phase == v1.WorkCompleted
}

func aSwitchoverSurvivesDeaths(b *bench) {
	a := b.runPair("")
	a.ask(v1.AnnotationSwitchover, "shop-1")
	a.dieUntil(1, a.requestIsCompleted)
}

func aRestartSurvivesDeaths(b *bench) {
	a := b.runPair("")
	a.ask(v1.AnnotationRestart, v1.AllMembers)
	a.dieUntil(2, a.requestIsCompleted)
}

func aReplacementSurvivesDeaths(b *bench) {
	a := b.runPair("")
	old := b.addClaim("shop-1")
	b.patch(old, old.Name, `{"metadata": {"finalizers": ["test/in-use"]}}`)
	a.ask(v1.AnnotationReplace, "shop-1")
	var next *corev1.PersistentVolumeClaim
	a.dieUntil(0, func() bool {
		// This plays the controllers that let a claim go and make another.
		if next == nil && b.get(old.Name, old) == nil && old.DeletionTimestamp != nil {
			b.patch(old, old.Name, `{"metadata": {"finalizers": null}}`)
			next = b.addClaim("shop-1")
		}
		return a.requestIsCompleted()
	})
	if next == nil {
		b.t.Fatalf("the old claim was not deleted: %+v", old)
	}
	b.must(b.get(next.Name, next))
	if next.DeletionTimestamp != nil || b.get("shop-1", &corev1.Pod{}) == nil {
		b.t.Error("the new claim was deleted, or the old pod was not")
	}
}

func aRotationSurvivesDeaths(b *bench) {
	a := b.runPair("users: [{name: app}]")
	passwords := map[string]bool{}
	a.ask(v1.AnnotationRotate, "app/1")
	a.dieUntil(0, func() bool {
		var secret corev1.Secret
		b.must(b.get("shop.app", &secret))
		passwords[string(secret.Data["password"])] = true
		a.reports[0].Leading.UsersRevision = usersync.Revision(b.desiredState().Users)
		a.publish()
		return a.requestIsCompleted()
	})
	if len(passwords) != 2 {
		b.t.Errorf("the Secret has shown %d passwords", len(passwords))
	}
}

func aBackupSurvivesDeaths(b *bench) {
	a := b.runPair(withStorage)
	b.requestBackup("nightly", "")
	a.dieUntil(1, func() bool {
		var backup v1.PostgresqlBackup
		b.must(b.get("nightly", &backup))
		return backup.Status.Phase == v1.WorkCompleted && backup.Status.ID == "b1"
	})
}

func aRestoreSurvivesDeaths(b *bench) {
	a := b.runPair(withStorage)
	b.must(a.mergeIntoResource(`{"spec": {"restore": {"sequence": 1}}}`))
	a.dieUntil(1, func() bool {
		restore := a.status().Restore
		return restore != nil && restore.Phase == v1.WorkCompleted
	})
}
