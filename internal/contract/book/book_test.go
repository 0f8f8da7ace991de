package book

import (
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC)

// scene is a leader a and a standby b, whose storage has a backup.
type scene struct {
	Book
	View
}

func newScene(schedules ...Schedule) *scene {
	s := &scene{View: View{Now: epoch, Storages: []string{"main"}, Plan: Plan{Schedules: schedules}}}
	s.Cluster.Self = report.Member{Name: "a", Leader: "a", Role: report.Primary, Born: true, Leading: &report.Leading{}}
	account := report.Archive{Storage: "main", ID: "x-0", Survey: &report.Survey{From: epoch}}
	s.Cluster.Self.Leading.Archives = []report.Archive{account}
	s.Cluster.Members = []report.Peer{
		{Name: "a", Heard: true, Role: report.Primary},
		{Name: "b", Heard: true, Role: report.Standby, Streaming: true},
	}
	s.Book.Storages = map[string][]string{"b": {"main"}}
	s.pass(0)
	return s
}

func (s *scene) pass(d time.Duration) {
	s.Now = s.Now.Add(d)
	s.Advance(s.View)
}

func (s *scene) last() operation.Operation { return s.Entries[len(s.Entries)-1].Operation }

// report has the member of the last backup say how that has ended.
func (s *scene) report(work report.Work) {
	v := s.View
	work.Order = string(s.last().ID)
	v.Cluster.Self = report.Member{Name: s.last().Member, Leader: "a", Role: report.Standby, Backup: work}
	s.Advance(v)
	s.pass(0)
}

func TestMissedSchedulesAreMadeUpOnceAndAFullOneIsNotLost(t *testing.T) {
	s := newScene(Schedule{Cron: "0 * * * *"}, Schedule{Cron: "30 5 * * *", Type: operation.FullBackup})
	s.pass(5 * time.Hour)
	if len(s.Entries) != 1 || s.last().Member != "b" {
		t.Fatalf("got %+v", s.Entries)
	}
	s.pass(time.Hour)
	if len(s.Entries) != 1 {
		t.Fatalf("a second runs beside the first: %+v", s.Entries)
	}
	s.report(report.Work{Backup: &report.Backup{}})
	s.pass(time.Second)
	if len(s.Entries) != 2 || s.last().Parameters != (operation.Backup{Storage: "main", Type: operation.FullBackup}) {
		t.Fatalf("got %+v", s.Entries)
	}
}

func TestAFailedBackupIsNamedAndTriedAgainAfterARest(t *testing.T) {
	s := newScene()
	s.Cluster.Self.Leading.Archives[0].Survey.From = time.Time{}
	s.pass(time.Second)
	s.report(report.Work{Failure: "the disk is full"})
	var state desired.State
	state.Backup.Storages = []desired.Storage{{Name: "main"}}
	s.Steer(&state, &s.Plan)
	if notices := state.Orders.Notices; len(notices) != 1 || !strings.Contains(notices[0].Message, "disk is full") {
		t.Errorf("got %+v", notices)
	}
	s.pass(AfterFailure - time.Second)
	if len(s.Entries) != 1 {
		t.Fatalf("got %+v", s.Entries)
	}
	s.pass(time.Second)
	if len(s.Entries) != 2 {
		t.Fatalf("got %+v", s.Entries)
	}
}

func TestTheBookStaysSmall(t *testing.T) {
	s := newScene(Schedule{Cron: "* * * * *"})
	for range 3 * keptEntries {
		s.pass(time.Minute)
		s.report(report.Work{Backup: &report.Backup{}})
	}
	if len(s.Entries) != keptEntries || s.Finished != s.last().ID {
		t.Errorf("there are %d, and %s is the last that finished", len(s.Entries), s.Finished)
	}
}

func TestRestoresTakeTurnsAndNeverShareASequence(t *testing.T) {
	s := newScene()
	s.Cluster.Self.Restores = 4
	s.Cluster.Members[1].NeverLead = true
	ask := func(id operation.ID) error { return s.AskRestore(id, operation.Restore{Storage: "main"}, s.View) }
	if err := ask("first"); err != nil || s.last().Member != "a" {
		t.Fatal(err, s.last())
	}
	if err := ask("second"); err == nil {
		t.Error("two run at once")
	}
	s.CancelRestore(s.Now)
	if err := ask("third"); err != nil || s.last().Parameters.(operation.Restore).Sequence != 6 {
		t.Fatal(err, s.last())
	}
}

func TestADrillGoesToAnotherMemberAndALateResultIsPassedOver(t *testing.T) {
	s := newScene()
	s.Plan.Drill = &DrillPlan{Cron: "0 5 * * *", Storage: "main"}
	s.pass(time.Second)
	first := s.Drill
	s.Cluster.Members[1].Heard = false
	s.pass(time.Second)
	s.Drill.End(first.Started, s.Now, report.Work{Backup: &report.Backup{ID: "old"}})
	if first.Member != "b" || s.Drill.Member != "a" || s.Drill.Verified != "" {
		t.Errorf("after %+v came %+v", first, s.Drill)
	}
}
