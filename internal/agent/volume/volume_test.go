package volume

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func reopen(t *testing.T, dir, name, claim string) State {
	t.Helper()
	store, state, err := Open(dir, name, claim)
	if err != nil {
		t.Fatal(err)
	}
	store.Close()
	return state
}

func TestATornSaveLeavesTheOneBefore(t *testing.T) {
	dir := t.TempDir()
	store, state, err := Open(dir, "a", "claim")
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := Open(dir, "a", "claim"); err == nil || !strings.Contains(err.Error(), "another agent") {
		t.Errorf("a second agent got %v", err)
	}
	for state.ID = "id"; state.Record.Term < 3; {
		state.Record.Term++
		if err := store.Save(state); err != nil {
			t.Fatal(err)
		}
	}
	store.Close()
	if got := reopen(t, dir, "a", "claim"); got.Record.Term != 3 || got.ID != "id" {
		t.Errorf("got %+v", got)
	}
	if reopen(t, dir, "a", "other").ID != "" || reopen(t, dir, "b", "claim").ID != "" {
		t.Error("a copy of the volume kept its id")
	}
	if err := os.Truncate(filepath.Join(dir, "volume.1"), 40); err != nil {
		t.Fatal(err)
	}
	if got := reopen(t, dir, "a", "claim"); got.Record.Term != 2 {
		t.Errorf("got term %d", got.Record.Term)
	}
}

func TestFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	got := reopen(t, dir, "m0", "")
	record := got.Record
	hasIdentity := got.ID != "" && got.Data == ha.DataReady
	hasRecord := record.Term == 2 && record.Floor.LSN != 0 && len(record.Quorum.Voters) == 1 && record.Quorum.Acks == 1
	if !hasIdentity || !hasRecord || len(got.Addresses) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestALaterFormatIsNotTakenForATornSave(t *testing.T) {
	for _, line := range []string{`{"format": 2}`, `{"format": 2, "serial": "of another type"}`} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "volume.0"), withChecksum([]byte(line)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := Open(dir, "a", ""); err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("%s gives %v", line, err)
		}
	}
}
