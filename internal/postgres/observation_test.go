package postgres

import (
	"slices"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func running(serial uint64, pid int) supervisor.State {
	return supervisor.State{Boot: 1, Serial: serial, PID: pid, StartedAt: int64(pid)}
}

func TestTheRoleFollowsAServerFromItsStartToItsExit(t *testing.T) {
	var seen observation
	var assigned assignedRole
	expect := func(when string, want ha.Role) {
		t.Helper()
		if got := seen.role(assigned); got != want {
			t.Errorf("%s, the role is %q, want %q", when, got, want)
		}
	}
	expect("before the supervisor has answered", "")
	seen.takeProcess(running(1, 100))
	expect("before PostgreSQL has answered", ha.RoleStarting)
	seen.takeSample(sqlSample{at: 1}, seen.generation)
	expect("in recovery", ha.RoleStandby)
	assigned = primaryRole(ha.Quorum{})
	expect("once told to promote", ha.RolePromoting)
	seen.takeSample(sqlSample{at: 2, primary: true}, seen.generation)
	expect("out of recovery", ha.RolePrimary)
	seen.takeProcess(running(3, 0))
	expect("after the exit", ha.RoleStopped)
	seen.takeProcess(running(2, 100))
	expect("after an older state has arrived late", ha.RoleStopped)
}

func TestALateAnswerOfTheLastPostmasterIsThrownAway(t *testing.T) {
	var seen observation
	seen.takeProcess(running(1, 100))
	asked := seen.generation
	seen.takeProcess(running(2, 200))
	seen.takeSample(sqlSample{at: 1, primary: true}, asked)
	if role := seen.role(assignedRole{}); role != ha.RoleStarting {
		t.Errorf("the new postmaster is taken for %q", role)
	}
}

func TestAReceiverOfTheLastLeaderDoesNotCountForTheNext(t *testing.T) {
	var seen observation
	asked := seen.generation
	seen.takeSample(sqlSample{at: 1, receiver: 7, streaming: true}, asked)
	seen.upstreamAssigned(ha.Upstream{Term: 1, Name: "a"}, ha.Upstream{Term: 2, Name: "b"}, 2)
	seen.takeSample(sqlSample{at: 3, receiver: 7, streaming: true}, asked)
	if seen.sample.streaming {
		t.Error("the standby is said to stream from the new leader")
	}
}

func TestOnlyAnExitBeforeTheFirstAnswerThatNobodyAskedForIsAFailedStart(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*observation)
		failed bool
	}{
		"it exits by itself":  {func(*observation) {}, true},
		"it was told to stop": {(*observation).stopRequested, false},
		"it had answered":     {func(o *observation) { o.takeSample(sqlSample{at: 1}, o.generation) }, false},
	} {
		var seen observation
		seen.takeProcess(running(1, 100))
		c.before(&seen)
		if change := seen.takeProcess(running(2, 0)); change.startFailed != c.failed {
			t.Errorf("%s: got %+v", name, change)
		}
	}
}

func TestAStandbyLooksForANewLeaderOftenAndForAnAbsentOneSeldom(t *testing.T) {
	var seen observation
	start := ha.Instant(1)
	later := start.Add(time.Minute)
	first := ha.Upstream{Term: 1, Name: "a"}
	seen.upstreamAssigned(ha.Upstream{}, first, start)
	if got := seen.retryInterval(later); got != "500ms" {
		t.Errorf("after a minute without the leader, it is %s", got)
	}
	seen.upstreamAssigned(first, ha.Upstream{Term: 2, Name: "b"}, later)
	if got := seen.retryInterval(later); got != "10ms" {
		t.Errorf("with a new leader, it is %s", got)
	}
}

func TestAStandbyHasRepliedOnlyWhenItsReplyTimeChanges(t *testing.T) {
	member := ha.Member{Name: "db-1", Volume: "v"}
	// The first name is a prefix of the second.
	peers := map[string]Peer{"db": {}, "db-1": {}}
	var previous sqlSample
	for _, step := range []struct {
		at, want  ha.Instant
		replyTime int64
	}{
		{at: 1, replyTime: 500, want: 1},
		{at: 2, replyTime: 500, want: 1},
		// The standby's clock has been set back.
		{at: 3, replyTime: 400, want: 3},
	} {
		next := sqlSample{at: step.at}
		rows := []senderRow{
			{Application: StandbyName(member), ReplyTime: time.Unix(step.replyTime, 0)},
			{Application: "pg_receivewal"},
		}
		next.addSenders(rows, peers, &previous)
		if want := []ha.Sender{{Member: member, Replied: step.want}}; !slices.Equal(next.senders, want) {
			t.Errorf("at %d: got %+v, want %+v", step.at, next.senders, want)
		}
		previous = next
	}
}
