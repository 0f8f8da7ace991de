package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailureNamesOnlyTheDatabaseAtFault(t *testing.T) {
	newDir := t.TempDir()
	logs := filepath.Join(newDir, "pg_upgrade_output.d", "20270131T030000.412", "log")
	must(t, os.MkdirAll(logs, 0o700))
	write := func(oid, object, failure string) {
		log := "command: pg_restore pg_upgrade_dump_" + oid + ".custom\n" +
			"pg_restore: from TOC entry 221; 1259 16400 " + object + " postgres\n" +
			"pg_restore: error: could not execute query: " + failure + "\n"
		must(t, os.WriteFile(filepath.Join(logs, "pg_upgrade_dump_"+oid+".log"), []byte(log), 0o600))
	}
	write("16386", "VIEW timed", "ERROR:  column checkpoints_timed does not exist")
	write("5", "TABLE sound", "FATAL:  terminating connection due to administrator command")

	err := Tools{}.explainFailure(newDir, "Restoring database schemas\n*failure*\n", errors.New("exit status 1"))

	const want = "pg_upgrade failed at: Restoring database schemas (the database with OID 16386; VIEW timed; " +
		"could not execute query: ERROR: column checkpoints_timed does not exist)"
	if err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
