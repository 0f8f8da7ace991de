package postgres

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "proven.json", sample.JSON[provenSettings])
	sample.Whole(t, roleFile, func([]byte) (storedRole, error) {
		return storedRole{roleFormat, readAssignedRole("testdata/format1/" + roleFile)}, nil
	})
}
