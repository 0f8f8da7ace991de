package writer

import (
	"testing"
	"time"
)

func TestOnlyACommitSentAfterTheTakeoverMakesTwoWriters(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	l := ledger{commits: []commit{
		{timeline: "01", sent: at(1), acknowledged: at(2)},
		{timeline: "02", sent: at(3), acknowledged: at(4)},
		{timeline: "01", sent: at(2), acknowledged: at(5)},
	}}
	if got := l.SecondsWithTwoWriters(); got != 0 {
		t.Errorf("a late reply counted as %d seconds", got)
	}
	l.commits = append(l.commits, commit{timeline: "01", sent: at(6), acknowledged: at(6)})
	if got := l.SecondsWithTwoWriters(); got != 1 {
		t.Errorf("got %d seconds, want 1", got)
	}
}
