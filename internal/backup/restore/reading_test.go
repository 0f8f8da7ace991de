package restore

import (
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestOnlyAServerThatKeepsAskingForTheSameWALWaits(t *testing.T) {
	const size = 16 << 20
	var r reading
	// It reads its checkpoint first, and then replays from long before that.
	r.asked(10 * patientAsks * size)
	for segment := range ha.LSN(20 * patientAsks) {
		r.asked(segment * size)
		if r.waits() {
			t.Fatalf("it waits at segment %d", segment)
		}
	}
	for attempt := range ha.LSN(5 * patientAsks) {
		r.asked((30*patientAsks + attempt%5) * size)
	}
	if !r.waits() {
		t.Error("reading a long record that is cut short, again and again, counts as progress")
	}
}
