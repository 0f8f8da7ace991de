package syncer

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	for _, name := range []string{"note.json", "note-of-rights.json"} {
		sample.Whole(t, name, func(data []byte) (note, error) {
			text, n := splitComment("by hand\nhowdah:" + strings.TrimSpace(string(data)))
			if text != "by hand" {
				t.Errorf("the rest of the comment is %q", text)
			}
			return n, nil
		})
	}
	sample.Whole(t, "ledger.json", decodeLedger)
}
