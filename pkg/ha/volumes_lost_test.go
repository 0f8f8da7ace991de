package ha

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestVolumesAreLostOnlyIfEveryMemberIsSeenEmpty(t *testing.T) {
	spec := Spec{Mode: ModeQuorum, Acks: 1, FailureTimeout: 2 * time.Second, LeaseDuration: time.Minute, Members: []string{"a", "b"}}
	record := Record{Format: RecordFormat, Cluster: "x", SystemID: "7", Sequence: 5, Term: 2, Leader: a, Members: spec.Members}
	for other, lost := range map[Data]bool{DataEmpty: true, DataReady: false, DataDirty: false, "": false} {
		m := New(start, "a", spec, Volume{}, rand.New(rand.NewPCG(1, 1)).Uint64)
		m.Observe(start, Postgres{Role: RoleStopped, Blank: true})
		m.ReadDone(start, &record)
		if other != "" {
			m.Hear(start, &Message{Status: Status{Member: b, Record: record, Data: other}})
		}
		if m.Step(start); (m.Reason().Code == ReasonVolumesLost) != lost {
			t.Errorf("with the other member %q, it says: %s", other, m.Reason())
		}
	}
}
