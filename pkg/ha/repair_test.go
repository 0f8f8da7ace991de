package ha

import "testing"

func TestACopyIsStrandedOnlyIfTheLeaderHasDroppedWhatComesNext(t *testing.T) {
	const segment = 0x1000000
	fork := Position{Timeline: 1, LSN: 3*segment + 64}
	record := &Record{Timeline: 2, Lineage: History{End: fork}}
	pastTheFork := func(end LSN) History { return History{Forks: []Position{fork}, End: Position{2, end}} }
	for _, test := range []struct {
		name     string
		held     History
		oldest   LSN
		stranded bool
	}{
		{"the leader has the fork's segment", History{End: fork}, 3 * segment, false},
		{"the leader has dropped the fork's segment", History{End: fork}, 4 * segment, true},
		{"discarded records fill the fork's segment", History{End: Position{1, 4 * segment}}, 4 * segment, true},
		{"the copy ends where the leader begins", pastTheFork(5 * segment), 5 * segment, false},
		{"the leader has moved on during the copy", pastTheFork(5 * segment), 6 * segment, true},
		{"the copy lacks its first checkpoint", History{}, segment, true},
	} {
		if got := reachOf(test.held, record, test.oldest); got.stranded != test.stranded {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}
