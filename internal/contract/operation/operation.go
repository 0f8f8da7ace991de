// Package operation defines the one form in which work is asked of a cluster: a switchover,
// a restart, a backup and so on. It does no I/O. See docs/operations.md.
//
// An operation is done once because it is bound to the state that it is to end, such as one
// term or one postmaster. It can therefore be handed to an agent any number of times, and
// whoever finds it in a Ledger after a crash only has to hand it over again.
package operation

import (
	"fmt"
	"time"
)

// ID names an operation within its cluster. The same request always gives the same ID.
type ID string

// Phase says how far an operation is in its life.
type Phase string

// The phases. An operation may go back from Running to Pending, and never leaves Completed.
const (
	// Pending waits for its time, its turn or a member. Nothing acts on it.
	Pending Phase = "Pending"
	// Running is the only phase in which an operation is acted on.
	Running   Phase = "Running"
	Completed Phase = "Completed"
	// Failed was tried, and is not tried again.
	Failed Phase = "Failed"
	// Skipped was withdrawn, came too late, or found its conditions unmet.
	Skipped Phase = "Skipped"
)

// Step is one stage of a Running operation. Each kind names its own.
type Step string

// Operation is one piece of work.
type Operation struct {
	ID ID
	// Parameters also give the kind.
	Parameters Parameters
	// NotBefore, if set, is when it is due.
	NotBefore time.Time
	// Deadline, if set, is when it is skipped unless it has reached a Step.
	Deadline time.Time
	Progress
}

// Progress is all that changes in an operation.
type Progress struct {
	Phase Phase `json:"phase"`
	Step  Step  `json:"step,omitempty"`
	// Member does the work, for the kinds that choose one.
	Member string `json:"member,omitempty"`
	// Message says why the operation waits, has failed or was skipped.
	Message string `json:"message,omitempty"`
}

// Ended reports whether nothing more will be done.
func (p Progress) Ended() bool {
	return p.Phase == Completed || p.Phase == Failed || p.Phase == Skipped
}

// New gives an operation that has yet to be looked at.
func New(id ID, parameters Parameters) Operation {
	return Operation{ID: id, Parameters: parameters, Progress: Progress{Phase: Pending}}
}

// Kind gives that of the parameters.
func (o Operation) Kind() Kind { return o.Parameters.Kind() }

// Achieved reports whether the facts show that the operation has had its effect.
func (o Operation) Achieved(facts Facts) bool { return o.Parameters.achieved(o, facts) }

// Why an operation is skipped, whatever its kind.
const (
	Withdrawn = "it was withdrawn"
	Overdue   = "it did not begin in time"
)

// next is the one decision of what becomes of an operation. It has its turn unless
// another of its kind is running.
func (o Operation) next(facts Facts, hasTurn bool) Progress {
	overdue := o.Step == "" && !o.Deadline.IsZero() && !facts.Now.Before(o.Deadline)
	switch {
	case o.Phase == Completed:
		return o.Progress
	case o.Achieved(facts):
		// This comes before the next case because an operation can be withdrawn too late.
		return Progress{Phase: Completed, Member: o.Member}
	case o.Ended():
		return o.Progress
	case facts.Now.Before(o.NotBefore):
		return Progress{Phase: Pending}
	case overdue:
		return o.end(Skipped, Overdue)
	}
	return o.Parameters.proceed(o, facts, hasTurn)
}

func (p Progress) run(step Step) Progress {
	return Progress{Phase: Running, Step: step, Member: p.Member}
}

func (p Progress) end(phase Phase, why string) Progress {
	// The message may quote a program's output, and the ledger has little room.
	return Progress{Phase: phase, Step: p.Step, Member: p.Member, Message: fmt.Sprintf("%.2000s", why)}
}

func wait(why string) Progress { return Progress{Phase: Pending, Message: why} }

// Find gives the first of the operations that has parameters of the type P.
func Find[P Parameters](operations []Operation) (Operation, P, bool) {
	for _, o := range operations {
		if parameters, ok := o.Parameters.(P); ok {
			return o, parameters, true
		}
	}
	var none P
	return Operation{}, none, false
}
