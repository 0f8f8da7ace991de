package local

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestAnEndedRunIsFoundAndNotLive(t *testing.T) {
	sample.Whole(t, runningFile, func([]byte) (*Running, error) {
		running, err := Find("testdata/format1")
		if err == nil && running.Live() == nil {
			t.Error("it counts as live")
		}
		return running, err
	})
}
