package ha

// actor is a view that can act. The roles change what they share only through its
// methods, and through those of the state types in the view.
type actor struct {
	view
	random func() uint64

	// plan and reason are the result of the Step that is under way.
	plan   Plan
	reason Reason
}

// wakeAt asks for a Step at the given time, unless that has come already.
func (a *actor) wakeAt(at Instant) {
	if !a.reached(at) {
		a.plan.Wake = min(a.plan.Wake, at)
	}
}

// explain says what the member does or waits for. The first reason of a Step is
// kept, unless it is one of the two that say next to nothing.
func (a *actor) explain(code ReasonCode, members ...string) {
	switch a.reason.Code {
	case "", ReasonElecting, ReasonPromoting:
		a.reason = Reason{code, members}
	}
}

// replaceReason gives a reason that matters more than any given earlier in the Step.
func (a *actor) replaceReason(reason Reason) { a.reason = reason }

// probe has a member's PostgreSQL probed until the next Step.
func (a *actor) probe(member string, round Instant) { a.plan.Probe = Probe{member, round} }

// hastenReplay has queries give way to replay until the next Step.
func (a *actor) hastenReplay() { a.plan.Hasten = true }

// holdClients has the poolers hold their clients until the next Step.
func (a *actor) holdClients() { a.plan.Drain = true }
