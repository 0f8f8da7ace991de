package local

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "cluster.json", sample.JSON[kept])
}
