package restore

import (
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, originFile, func([]byte) (origin, error) { return readOrigin("testdata/format1") })
	sample.Whole(t, job.RestoreFile, func([]byte) (*progress, error) {
		return readProgress(job.Site{DataDir: "testdata/format1"})
	})
}

func TestTheOriginIsReadAsItWasWritten(t *testing.T) {
	dir := t.TempDir()
	if err := writeOrigin(dir, "abc-0"); err != nil {
		t.Fatal(err)
	}
	if got, err := readOrigin(dir); err != nil || got.Archive != "abc-0" {
		t.Error(got, err)
	}
}
