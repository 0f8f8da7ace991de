package agent

import (
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestAReportOfFormat1Opens(t *testing.T) {
	sample.Whole(t, "report.json", sample.JSON[report.Member])
}
