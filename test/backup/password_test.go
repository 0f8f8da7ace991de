package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestAnUnverifiedSourceGetsNoClearPassword(t *testing.T) {
	t.Parallel()
	binDir := pgtest.Pick(t, 0)
	from := pgtest.Start(t, binDir)
	from.Exec(t, "postgres", "ALTER ROLE postgres PASSWORD 'secret'")
	rules := "local all all trust\nhost all,replication all 127.0.0.1/32 password\n"
	if err := os.WriteFile(filepath.Join(from.DataDir, "pg_hba.conf"), []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	from.Stop()
	from.Launch(t)

	server := loginTo(from, "postgres", "secret")
	for _, source := range []desired.Source{{Server: server}, {Server: server, Import: true}} {
		site, _ := newSite(t, binDir)
		err := seed(t, site, source)
		if !strings.Contains(fmt.Sprint(err), "set spec.source.server.ca") {
			t.Errorf("with import %t it gave %v", source.Import, err)
		}
	}
}
