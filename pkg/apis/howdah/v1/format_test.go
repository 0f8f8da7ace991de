package v1

import (
	"testing"

	"github.com/howdah-pg/howdah/test/support/sample"
)

// The samples have every field of the first release, and so are not valid as a whole.
func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "postgresql.json", Decode)
	sample.Whole(t, "postgresqlbackup.json", sample.JSON[PostgresqlBackup])
}
