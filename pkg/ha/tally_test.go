package ha

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const propertySeeds = 5000

// subsets gives every way to pick size of the members.
func subsets(members []Member, size int) [][]Member {
	var all [][]Member
	for mask := range uint(1) << len(members) {
		if bits.OnesCount(mask) != size {
			continue
		}
		var subset []Member
		for i, member := range members {
			if mask&(1<<i) != 0 {
				subset = append(subset, member)
			}
		}
		all = append(all, subset)
	}
	return all
}

// In a random election the last leader won at the fork, and wrote on timeline 2 up to lastLSN at most.
const (
	forkLSN = 10
	lastLSN = 20
)

func onLeadersTimeline(end LSN) *History {
	return &History{Forks: []Position{{1, forkLSN}}, End: Position{2, end}}
}

func randomStandbyWAL(random *rand.Rand, leaderEnd LSN, voter bool) *History {
	streamed := onLeadersTimeline(forkLSN + 1 + LSN(random.Uint64N(uint64(leaderEnd-forkLSN))))
	switch kind := random.IntN(10); {
	case kind == 0:
		return &History{}
	case kind == 1:
		return &History{End: Position{1, forkLSN - LSN(random.IntN(2))}}
	case kind == 2:
		promotedByHand := History{Forks: append(streamed.Forks, streamed.End), End: Position{3, 99}}
		return &promotedByHand
	case kind == 3 && !voter:
		pastTheFork := History{End: Position{1, 99}}
		return &pastTheFork
	}
	return streamed
}

// randomElection has up to six standbys. Any member but the first may be silent, or not yet fenced.
func randomElection(random *rand.Rand) *election {
	leaderEnd := forkLSN + 1 + LSN(random.IntN(lastLSN-forkLSN))
	record := &Record{Term: 5, LastLeader: a, Timeline: 2, Floor: Position{1, forkLSN}, Mode: ModeQuorum}
	if random.IntN(2) == 0 {
		record.Floor = randomStandbyWAL(random, leaderEnd, true).Common(*onLeadersTimeline(leaderEnd))
		record.Floor = later(record.Floor, Position{1, forkLSN})
	}

	var statuses []*Status
	for i := range 1 + random.IntN(6) {
		member := Member{Name: fmt.Sprint("standby", i), Volume: "1"}
		voter := random.IntN(4) != 0
		if voter {
			record.Quorum.Voters = append(record.Quorum.Voters, member)
		}
		held := randomStandbyWAL(random, leaderEnd, voter)
		statuses = append(statuses, &Status{Member: member, Data: DataReady, FencedWAL: held})
	}
	statuses = append(statuses, &Status{Member: a, Data: DataReady, FencedWAL: onLeadersTimeline(leaderEnd)})
	if voters := len(record.Quorum.Voters); voters > 0 {
		record.Quorum.Acks = 1 + random.IntN(voters)
	}

	e := &election{record: record, now: start, openedAt: start}
	for i, status := range statuses {
		status.Record = *record
		status.Priority = random.IntN(3)
		status.Strained = random.IntN(4) == 0
		status.NeverLead = random.IntN(6) == 0
		if i > 0 && random.IntN(3) == 0 {
			status.Record.Term--
		}
		e.members = append(e.members, newBallot(record, status, i == 0 || random.IntN(5) != 0))
	}
	return e
}

// knownWAL gives what a member is known to have held at its fence, or nil.
func knownWAL(e *election, member Member) *History {
	status := e.named(member.Name).Status
	if status.Record.Term != e.record.Term || status.FencedWAL.empty() {
		return nil
	}
	return status.FencedWAL
}

// mayBeAcknowledged is the slow version of the tally. It tries each set of voters that
// could have acknowledged a commit, and takes a member without a ballot to hold everything.
func mayBeAcknowledged(e *election, commit Position) bool {
	lacksIt := func(member Member) bool {
		held := knownWAL(e, member)
		return held != nil && !held.Contains(commit)
	}
	if lacksIt(e.record.LastLeader) {
		return false
	}
	for _, voters := range subsets(e.record.Quorum.Voters, e.record.Quorum.Acks) {
		if !slices.ContainsFunc(voters, lacksIt) {
			return true
		}
	}
	return false
}

func holdsEveryCommit(e *election, held *History) bool {
	for lsn := LSN(forkLSN + 1); lsn <= lastLSN; lsn++ {
		commit := Position{2, lsn}
		if mayBeAcknowledged(e, commit) && !held.Contains(commit) {
			return false
		}
	}
	return held.Contains(e.record.Floor)
}

func TestTheThresholdAdmitsExactlyThoseWithEveryCommit(t *testing.T) {
	var admitted, refused, undecided int
	for seed := range uint64(propertySeeds) {
		e := randomElection(rand.New(rand.NewPCG(seed, 0)))
		count := e.tally()
		leaderFenced := !mayBeAcknowledged(e, Position{2, lastLSN + 1})
		if count.decided != leaderFenced || count.unproven {
			t.Fatalf("seed %d: the leader is fenced: %t, and the tally is %+v", seed, leaderFenced, count)
		}
		if !count.decided {
			undecided++
			continue
		}
		for b := range e.usable {
			safe := holdsEveryCommit(e, b.wal())
			if count.metBy(b) != safe {
				t.Fatalf("seed %d: %+v is safe: %t, and the threshold is %+v", seed, b.wal(), safe, count.threshold)
			}
			if safe {
				admitted++
			} else {
				refused++
			}
		}
	}
	if min(admitted, refused, undecided) < propertySeeds/10 {
		t.Errorf("the cases are too alike: %d admitted, %d refused, %d undecided", admitted, refused, undecided)
	}
}

func TestNoPreferenceExcludesASafeMember(t *testing.T) {
	for seed := range uint64(propertySeeds) {
		e := randomElection(rand.New(rand.NewPCG(seed, 0)))
		if !e.tally().decided {
			continue
		}
		candidates := candidateNames(e)
		for b := range e.usable {
			able := b.heard && !b.NeverLead
			listed := slices.Contains(candidates, b.Member.Name)
			if listed && !able || !listed && able && holdsEveryCommit(e, b.wal()) {
				t.Fatalf("seed %d: the candidates are %v, which is wrong about %s", seed, candidates, b.Member.Name)
			}
		}
	}
}

func TestEveryMemberPutsTheCandidatesInTheSameOrder(t *testing.T) {
	for seed := range uint64(propertySeeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		e := randomElection(random)
		want := candidateNames(e)
		random.Shuffle(len(e.members), func(i, j int) { e.members[i], e.members[j] = e.members[j], e.members[i] })
		if got := candidateNames(e); !slices.Equal(got, want) {
			t.Fatalf("seed %d: one member finds %v, and another %v", seed, want, got)
		}
	}
}

func TestWithoutTheLeadersBallotAsyncWaitsALeaseAndProvesNothing(t *testing.T) {
	for seed := range uint64(propertySeeds) {
		e := randomElection(rand.New(rand.NewPCG(seed, 0)))
		if knownWAL(e, a) != nil {
			continue
		}
		e.record.Mode = ModeAsync
		e.record.Quorum.Acks = 0
		e.record.LeaseDuration = time.Minute

		e.now = start.Add(time.Minute - 1)
		if count := e.tally(); count.decided {
			t.Fatalf("seed %d: before the lease has ended, the tally is %+v", seed, count)
		}
		e.now++
		anyVote := slices.ContainsFunc(e.record.Quorum.Voters, func(v Member) bool { return knownWAL(e, v) != nil })
		if count := e.tally(); count.decided != anyVote || count.unproven != anyVote {
			t.Fatalf("seed %d: a voter has cast a ballot: %t, and the tally is %+v", seed, anyVote, count)
		}
	}
}

func TestAYoungElectionDoesNotAskForAForcedPromotion(t *testing.T) {
	record := &Record{Term: 5, LastLeader: a, Timeline: 2, Floor: Position{1, forkLSN}, Mode: ModeStrict}
	record.Quorum = Quorum{Acks: 1, Voters: []Member{b, c}}
	fenced := &Status{Member: b, Data: DataReady, Record: *record, FencedWAL: onLeadersTimeline(lastLSN)}
	notYetFenced := &Status{Member: c, Data: DataReady, Record: *record}
	for _, test := range []struct {
		name  string
		heard bool
		age   time.Duration
		want  ReasonCode
	}{
		{"the other voter is being fenced", true, time.Second, ""},
		{"its fence is overdue", true, 2 * time.Second, ReasonWaitingForVoters},
		{"it is away", false, time.Second, ReasonWaitingForVoters},
	} {
		e := &election{record: record, openedAt: start, now: start.Add(test.age), failureTimeout: 2 * time.Second}
		e.members = []ballot{newBallot(record, fenced, true), newBallot(record, notYetFenced, test.heard)}
		if got := e.tally().obstacle.Code; got != test.want {
			t.Errorf("%s: the obstacle is %q, want %q", test.name, got, test.want)
		}
	}
}
