package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "record.json", DecodeRecord)
	sample.Whole(t, "record-on-trial.json", DecodeRecord)
	sample.Whole(t, "record-with-sides.json", DecodeRecord)
	sample.Whole(t, "history.json", decodeHistory)
	sample.Whole(t, "registration.json", DecodeRegistration)
}

func TestLaterFormatsAreRefused(t *testing.T) {
	for _, record := range []string{`{"format": 2}`, `{"format": 2, "term": "of another type"}`} {
		if _, err := DecodeRecord([]byte(record)); !strings.Contains(fmt.Sprint(err), "has format 2") {
			t.Errorf("the record %s gives %v", record, err)
		}
	}
	if _, err := decodeHistory([]byte(`[{"format": 1}, {"format": 2}]`)); err == nil {
		t.Error("a history was read")
	}
	for _, entry := range []string{`{"format": 2}`, `{"form`} {
		if got, err := DecodeRegistration([]byte(entry)); err == nil || !got.HasData {
			t.Errorf("the registration %s gives %+v, %v", entry, got, err)
		}
		if _, err := DecodeAddress([]byte(entry), ""); err == nil {
			t.Errorf("the registration %s gives an address", entry)
		}
	}
}

func TestTheHistoryKeepsTheNewestElections(t *testing.T) {
	var history Elections
	for term := ha.Term(1); term <= keptElections+2; term++ {
		value, err := history.EncodeWith(Election{Term: term})
		if err != nil {
			t.Fatal(err)
		}
		history, err = decodeHistory(value)
		if err != nil {
			t.Fatal(err)
		}
	}
	oldest := history[0]
	if len(history) != keptElections || oldest.Term != 3 || oldest.Format != electionFormat {
		t.Errorf("it has %d elections, and begins with %+v", len(history), oldest)
	}
}
