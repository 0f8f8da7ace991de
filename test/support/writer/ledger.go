package writer

import (
	"strconv"
	"strings"
	"sync"
	"time"
)

// commit is one acknowledged row.
type commit struct {
	id                 int64
	sent, acknowledged time.Time
	// timeline tells primaries apart, and has a fixed width. The major version comes first, since
	// an upgrade begins again with timeline 1.
	timeline string
}

// ledger is what the client has been told.
type ledger struct {
	mutex   sync.Mutex
	commits []commit
	longest time.Duration
	failure error
	// returning is as given to ExpectReturn.
	returning string
}

// ExpectReturn says that an upgrade is taken back, so that a primary of that version is later than any other.
func (l *ledger) ExpectReturn(version int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.returning = strconv.Itoa(version)
}

func (l *ledger) record(c commit) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	c.acknowledged = time.Now()
	if l.returning != "" && strings.HasPrefix(c.timeline, l.returning) {
		c.timeline = "99" + strings.TrimPrefix(c.timeline, l.returning)
	}
	if n := len(l.commits); n > 0 {
		l.longest = max(l.longest, c.acknowledged.Sub(l.commits[n-1].acknowledged))
	}
	l.commits = append(l.commits, c)
}

func (l *ledger) fail(err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.failure = err
}

func (l *ledger) lastFailure() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.failure
}

func (l *ledger) ids() []int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	ids := make([]int64, len(l.commits))
	for i, c := range l.commits {
		ids[i] = c.id
	}
	return ids
}

// Acknowledged counts the commits that have been reported as done.
func (l *ledger) Acknowledged() int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return len(l.commits)
}

// Timeline names the timeline of the last commit.
func (l *ledger) Timeline() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.commits) == 0 {
		return ""
	}
	return l.commits[len(l.commits)-1].timeline
}

// SinceLastCommit gives the length of the gap that is still open. There must have been a commit.
func (l *ledger) SinceLastCommit() time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return time.Since(l.commits[len(l.commits)-1].acknowledged)
}

// TakeLongestGap gives the longest time between two commits since it was last
// called. A gap counts once it has ended, so call Await first.
func (l *ledger) TakeLongestGap() time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	longest := l.longest
	l.longest = 0
	return longest
}

// SecondsWithTwoWriters counts the seconds in which a primary acknowledged a
// commit that was sent after a later primary had acknowledged one.
func (l *ledger) SecondsWithTwoWriters() int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var firsts []commit
	seconds := map[int64]bool{}
	for _, c := range l.commits {
		if len(firsts) == 0 || c.timeline > firsts[len(firsts)-1].timeline {
			firsts = append(firsts, c)
		}
		for i := len(firsts) - 1; i >= 0 && firsts[i].timeline > c.timeline; i-- {
			if c.sent.After(firsts[i].acknowledged) {
				seconds[c.acknowledged.Unix()] = true
			}
		}
	}
	return len(seconds)
}
