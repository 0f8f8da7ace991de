package job

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestTheNoticeOfAnImportIsReadAndWrittenAsInTheFirstFormat(t *testing.T) {
	sample.Whole(t, importFile, func([]byte) (importOutcome, error) {
		notice, err := Site{DataDir: "testdata/format1"}.ImportNotice()
		if err != nil {
			return importOutcome{}, err
		}
		dir := t.TempDir()
		if err := (Site{DataDir: dir}).SaveImportNotice(*notice); err != nil {
			return importOutcome{}, err
		}
		written, err := os.ReadFile(filepath.Join(dir, importFile))
		if err != nil {
			return importOutcome{}, err
		}
		return sample.JSON[importOutcome](written)
	})
}
