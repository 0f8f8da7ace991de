package postgres

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "proven.json", sample.JSON[provenSettings])
	sample.Whole(t, postureFile, func([]byte) (storedPosture, error) {
		s := &Server{Config: Config{RunDir: "testdata/format1"}}
		s.loadPosture()
		return storedPosture{postureFormat, s.posture}, nil
	})
}
