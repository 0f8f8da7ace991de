package operation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/sample"
)

var noon = time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)

// reopened gives what a keeper finds after a crash.
func reopened(t *testing.T, ledger Ledger) Ledger {
	t.Helper()
	again, err := ReadLedger(ledger.Encode())
	if err != nil {
		t.Fatal(err)
	}
	return again
}

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "ledger.json", func(data []byte) (Ledger, error) {
		ledger, err := ReadLedger(data)
		for _, o := range ledger.Operations {
			if !o.isKnown() {
				t.Errorf("the kind %s is not known", o.Kind())
			}
		}
		return ledger, err
	})
	sample.Whole(t, "requests.json", func(data []byte) (Ledger, error) {
		ledger, err := ReadLedger(data)
		if !ledger.Remembers("howdah.dev/replace", "shop-2") || ledger.Remembers("howdah.dev/replace", "shop-1") {
			t.Errorf("it remembers %v", ledger.Requests)
		}
		return ledger, err
	})
	_, err := ReadLedger([]byte(`{"format": 2, "requests": []}`))
	if !strings.Contains(fmt.Sprint(err), "has format 2") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestAKindOfALaterReleaseIsKeptAndLeftAlone(t *testing.T) {
	const stored = `{"format":1,"requests":{},"operations":[{"id":"a","kind":"Upgrade","parameters":{"to":19},` +
		`"deadline":"2027-01-01T00:00:00Z","phase":"Running"}]}`
	ledger, err := ReadLedger([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	ledger.Advance(Facts{Now: noon})
	ledger.Retain(func(Operation) bool { return false })
	if got := string(ledger.Encode()); got != stored || len(ledger.Running()) > 0 {
		t.Errorf("it has become %s, and these run: %v", got, ledger.Running())
	}
}

func TestTheLedgerRemembersWhatGitPutsBack(t *testing.T) {
	ledger := NewLedger()
	for i := range 3 * rememberedLimit {
		ledger.Remember("source", fmt.Sprint(i))
		ledger.Remember("source", "in Git")
	}
	ledger = reopened(t, ledger)
	count := len(ledger.Requests["source"])
	if !ledger.Remembers("source", "in Git") || ledger.Remembers("source", "0") || count != rememberedLimit+1 {
		t.Errorf("%d are remembered", count)
	}
}

func TestAdmittingAgainKeepsTheProgress(t *testing.T) {
	for name, c := range map[string]struct{ held, admitted, want Phase }{
		"a request that stands":          {Running, Pending, Running},
		"one that has ended":             {Completed, Running, Completed},
		"an old copy of the ledger":      {Running, Failed, Failed},
		"one that was withdrawn in vain": {Completed, Skipped, Completed},
	} {
		ledger := NewLedger()
		ledger.Admit(Operation{ID: "a", Parameters: Backup{Storage: "old"}, Progress: Progress{Phase: c.held}})
		ledger.Admit(Operation{ID: "a", Parameters: Backup{Storage: "new"}, Progress: Progress{Phase: c.admitted}})
		o, _ := ledger.Get("a")
		if len(ledger.Operations) != 1 || o.Phase != c.want || o.Parameters != (Backup{Storage: "new"}) {
			t.Errorf("%s: got %+v", name, ledger.Operations)
		}
	}
}

func TestTheLedgerSaysWhenToLookAgain(t *testing.T) {
	o := New("a", Switchover{Term: 4})
	o.NotBefore = noon.Add(time.Hour)
	o.Deadline = noon.Add(2 * time.Hour)
	ledger := NewLedger()
	ledger.Admit(o)
	now := noon
	for _, want := range []Phase{Pending, Running, Skipped} {
		now = ledger.Advance(Facts{Now: now, Term: 4})
		if got := ledger.Operations[0].Phase; got != want || now.IsZero() != (want == Skipped) {
			t.Fatalf("it is %s until %s, want %s", got, now, want)
		}
	}
}

func TestOneBackupRunsAtATime(t *testing.T) {
	facts := threeMembers()
	ledger := NewLedger()
	ledger.Admit(New("first", Backup{Storage: "main"}))
	ledger.Admit(New("second", Backup{Storage: "main"}))
	for _, want := range []ID{"first", "second"} {
		ledger.Advance(facts)
		running := ledger.Running()
		if len(running) != 1 || running[0].ID != want {
			t.Fatalf("want %s alone, got %+v", want, running)
		}
		change("b", func(m *Member) { m.Report.Backup = finished(string(want)) })(&facts)
	}
}
