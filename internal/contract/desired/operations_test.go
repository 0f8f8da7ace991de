package desired

import (
	"reflect"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
)

func throughASecret(t *testing.T, state State) State {
	t.Helper()
	encoded, err := state.Encode()
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := Decode(encoded)
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// The first release knows nothing of Operations, and must be told the same in its own fields.
func TestBothReleasesAreAssignedTheSameWork(t *testing.T) {
	asked := time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		member     string
		parameters operation.Parameters
	}{
		{"", operation.Switchover{Term: 4, Candidate: "b"}},
		{"", operation.ForcePromote{Term: 4, Candidate: "b"}},
		{"", operation.Restart{Member: "b", Postmasters: []string{"17"}}},
		{"b", operation.Backup{Storage: "main"}},
		{"b", operation.Restore{Sequence: 2, Storage: "main", Target: Target{Name: "point"}, Asked: asked}},
	} {
		state := State{Members: []Member{{Name: "a"}, {Name: "b"}}}
		revision := state.Revision()
		o := operation.New("id", c.parameters)
		o.Member = c.member
		state.Assign(o)
		if state.Revision() != revision {
			t.Errorf("a %s changes the revision", o.Kind())
		}
		ofFirstRelease := state
		ofFirstRelease.Operations = nil
		for _, written := range []State{state, ofFirstRelease} {
			got := throughASecret(t, written).Assigned()
			if len(got) != 1 || got[0].Member != c.member || !reflect.DeepEqual(got[0].Parameters, c.parameters) {
				t.Fatalf("%+v arrives as %+v", o, got)
			}
			if o.Kind() == operation.KindBackup && got[0].ID != o.ID {
				t.Errorf("a backup has the ID %s", got[0].ID)
			}
		}
	}
}
