package simulate

import (
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Request is something that a person can ask for, and that may cost acknowledged commits.
type Request int

// The requests.
const (
	AsyncMode Request = iota
	ForcedPromotion
	RestoreInPlace
	requestKinds
)

func (r Request) String() string {
	return [...]string{"async mode", "a forced promotion", "a restore in place"}[r]
}

// books holds what the world has asked for. Only an entry here can excuse a loss. The record
// says who won which term, and can show that a request is over, but it never makes an excuse.
type books struct {
	forced []ha.Request
	// restorer is the member that was asked to restore in place, until that is done.
	restorer *node
	// asyncAsked is set once a member that was told to go async has written that to the store.
	asyncAsked bool
	// storeRolledBack is set once the world has emptied the store or put an old record into it.
	storeRolledBack bool

	// excuses are in the order of their elections.
	excuses []excuse
}

// excuse is one election that a request allowed to lose commits. It covers only the commits
// of earlier terms that its winner lacked.
type excuse struct {
	request Request
	term    ha.Term
	held    ha.History
}

// force asks a member's agent to promote that member whatever it lacks.
func (a *agent) force(term ha.Term) {
	request := ha.Request{Term: term, Candidate: a.node.name, Force: true}
	books := &a.node.judge.books
	books.forced = append(books.forced, request)
	a.machine.Ask(request)
}

// checkMode reports whether a write keeps out of async mode or was asked to enter it.
func (b *books) checkMode(old *ha.Record, write *write) bool {
	next := &write.record
	switch {
	case next.Mode != ha.ModeAsync:
		return true
	case write.told.Mode == ha.ModeAsync:
		b.asyncAsked = true
		return true
	}
	// Leaving async mode takes a leader and its standbys, so the mode outlasts the request.
	// A member may also put back its copy of a record from that time.
	carriedOver := old.Mode == ha.ModeAsync || next.Restored && b.storeRolledBack
	return b.asyncAsked && carriedOver
}

// elected notes an excuse for the election that ends the record old, if a request covers it.
func (b *books) elected(old *ha.Record, bid *write) {
	var request Request
	switch {
	case b.coversRestore(old, bid):
		request = RestoreInPlace
		b.restorer = nil
	case b.coversForce(bid.author, old.Term):
		request = ForcedPromotion
	case b.asyncAsked && old.Mode == ha.ModeAsync:
		request = AsyncMode
	default:
		return
	}
	b.excuses = append(b.excuses, excuse{request: request, term: old.Term, held: bid.held})
}

func (b *books) coversRestore(old *ha.Record, bid *write) bool {
	// A restore cannot be withdrawn once it has replaced the only copy.
	stands := bid.told.Restore != 0 || len(old.Quorum.Voters) == 0
	// A member that has given its restore up may still win an ordinary election with that data.
	endsRestore := bid.restored && bid.record.Restores > old.Restores
	return bid.author == b.restorer && endsRestore && stands
}

// coversForce reports whether the winner was forced in the term before the one that it won.
func (b *books) coversForce(winner *node, term ha.Term) bool {
	return slices.ContainsFunc(b.forced, func(request ha.Request) bool {
		// A claim on a record that was put back skips a term.
		next := term == request.Term+1 || term == request.Term+2 && b.storeRolledBack
		return request.Candidate == winner.name && next
	})
}

// overriding gives the request by which a person replaced the leader of a term without
// fencing it. That leader may go on serving, and its commits are lost.
func (b *books) overriding(term ha.Term) (Request, bool) {
	for _, e := range b.excuses {
		if e.request != AsyncMode && e.term > term {
			return e.request, true
		}
	}
	return 0, false
}
