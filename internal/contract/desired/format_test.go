package desired

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "state.json", Decode)
	sample.Whole(t, "pooler.json", DecodePooler)
}
