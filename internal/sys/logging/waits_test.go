package logging

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
)

func TestCancelledWaitsAreCountedOnceEach(t *testing.T) {
	const (
		english  = "canceling wait for synchronous replication due to user request\n"
		location = "SyncRepWaitForLSN, syncrep.c:301\n"
	)
	runDir := t.TempDir()
	if _, known := CancelledWaits(runDir); known {
		t.Error("there is a count without a supervisor that keeps one")
	}
	logger, _ := test.NewNullLogger()
	var total uint64
	for log, waits := range map[string]uint64{
		"":                           0,
		"<own> WARNING:  " + english: 1,
		"WARNING:  01000: " + english + "DETAIL:  x\nLOCATION:  " + location:                           1,
		"WARNUNG:  01000: storniere\nDETAIL:  x\nORT:  " + location:                                    1,
		"WARNING:  01000: キャンセル\n場所:  " + location:                                                     1,
		"WARNUNG:  01000: anderes\nWARNUNG:  57P01: beende\nORT:  " + location:                         0,
		"WARNING:  canceling the wait for synchronous replication and terminating connection\n":        0,
		"ERROR:  x\nSTATEMENT:  SELECT 'WARNING:  " + english + "\tWARNING:  " + english + "LOG:  y\n": 0,
	} {
		Relay(strings.NewReader(log), logrus.NewEntry(logger), runDir)
		count, known := CancelledWaits(runDir)
		if !known || count != total+waits {
			t.Errorf("%q took the count from %d to %d", log, total, count)
		}
		total = count
	}
}
