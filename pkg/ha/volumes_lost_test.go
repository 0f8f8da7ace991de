package ha

import (
	"math/rand/v2"
	"testing"
)

func TestVolumesAreLostOnlyIfEveryMemberIsSeenEmpty(t *testing.T) {
	spec := specOfThree()
	spec.Members = []string{"a", "b"}
	record := Record{Cluster: "x", SystemID: "7", Sequence: 5, Term: 2, Leader: a, Members: spec.Members}
	for other, lost := range map[Data]bool{DataEmpty: true, DataReady: false, DataDirty: false, "": false} {
		m := New(start, "a", spec, Volume{}, rand.New(rand.NewPCG(1, 1)).Uint64)
		m.Observe(start, Postgres{Role: RoleStopped, Blank: true})
		m.ReadDone(start, &record)
		if other != "" {
			m.Hear(start, &Message{Status: Status{Member: b, Record: record, Data: other}})
		}
		m.Step(start)
		if saysLost := m.Reason().Code == ReasonVolumesLost; saysLost != lost {
			t.Errorf("with the other member %q, it says: %s", other, m.Reason())
		}
	}
}
