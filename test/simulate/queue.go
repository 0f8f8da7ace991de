package simulate

import "github.com/howdah-pg/howdah/pkg/ha"

// event is something that is going to happen.
type event struct {
	at ha.Instant
	// serial keeps the events of one instant in the order in which they were scheduled.
	serial uint64
	// agent, if it is set, is the process in which the event happens.
	agent *agent
	run   func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// queue is a binary heap of events. Package container/heap would allocate for each of them.
type queue struct {
	events []event
	pushed uint64
}

func (q *queue) push(e event) {
	q.pushed++
	e.serial = q.pushed
	q.events = append(q.events, e)
	at := len(q.events) - 1
	for at > 0 {
		parent := (at - 1) / 2
		if !e.before(&q.events[parent]) {
			break
		}
		q.events[at] = q.events[parent]
		at = parent
	}
	q.events[at] = e
}

// pop removes the earliest event.
func (q *queue) pop() event {
	first := q.events[0]
	size := len(q.events) - 1
	last := q.events[size]
	at := 0
	for child := 1; child < size; child = 2*at + 1 {
		if child+1 < size && q.events[child+1].before(&q.events[child]) {
			child++
		}
		if !q.events[child].before(&last) {
			break
		}
		q.events[at] = q.events[child]
		at = child
	}
	q.events[at] = last
	q.events = q.events[:size]
	return first
}
