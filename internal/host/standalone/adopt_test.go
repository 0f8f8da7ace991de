package standalone

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestOnlyUnknownParametersAreDropped(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		logger, logged := logtest.NewNullLogger()
		m := &member{file: patroni.File{BinDir: binDir}, log: logrus.NewEntry(logger)}
		want := map[string]string{"work_mem": "7MB", "timezone": "UTC", "jit_expressions": "off", "my.own": "x"}
		given := maps.Clone(want)
		given["shared_bufers"], given["vacuum_defer_cleanup_age"] = "1GB", "1"
		if pgtest.Major(t, binDir) < 16 {
			want["vacuum_defer_cleanup_age"] = "1"
		}
		for range 2 {
			got := maps.Clone(given)
			err := m.dropUnknown(m.file.BinDir, got)
			if err != nil || !maps.Equal(got, want) || len(logged.Entries) != len(given)-len(want) {
				t.Errorf("got %v, %v, and %d warnings", got, err, len(logged.Entries))
			}
		}
	})
}

func TestAnAdoptionKeepsLiveSettingsAndRefusesRulesThatReadFiles(t *testing.T) {
	dir := t.TempDir()
	put := func(name, content string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	put("postgresql.base.conf", "log_line_prefix = '%t it''s '\n")
	put("pg_ident.conf", "")
	put("pg_hba.conf", "host all all all md5\n")
	m := &member{file: patroni.File{BinDir: pgtest.Newest(t), DataDir: dir, ConfigDir: dir}}
	given := patroni.Tree{"postgresql": patroni.Tree{"parameters": patroni.Tree{"log_checkpoints": "false"}}}
	tree, err := m.addImpliedSettings(t.Context(), given, io.Discard)
	settings, _ := patroni.ReadSettings(tree)
	want := map[string]string{
		"log_line_prefix":        "%t it's ",
		"log_checkpoints":        "false",
		"max_slot_wal_keep_size": "-1",
		"wal_log_hints":          "on",
	}
	if err != nil || !maps.Equal(settings.Parameters, want) {
		t.Errorf("got %q, %v", settings.Parameters, err)
	}
	put("pg_hba.conf", "host all @admins all md5\n")
	_, err = m.addImpliedSettings(t.Context(), patroni.Tree{}, io.Discard)
	if !strings.Contains(fmt.Sprint(err), "absolute path") {
		t.Errorf("got %v", err)
	}
}

func TestAnAdoptionKeepsTheModeThatPatroniRanIn(t *testing.T) {
	for _, c := range []struct {
		mode    any
		release string
		want    ha.Mode
	}{
		{nil, "4.1.4", ha.ModeAsync},
		{false, "4.1.4", ha.ModeAsync},
		{true, "3.0.2", ha.ModeStrict},
		{"quorum", "3.0.2", ha.ModeAsync},
		{"quorum", "4.0.0", ha.ModeStrict},
	} {
		tree := patroni.Merge(nil, patroni.Tree{"synchronous_mode": c.mode, "synchronous_mode_strict": true})
		settings, _ := patroni.ReadSettings(pinAsyncMode(tree, c.release, io.Discard))
		if got := new(patroni.File).State(settings).Mode; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestSlotsOfMembersThatAPlanLacksAreDroppedOnceTheyStream(t *testing.T) {
	first := adoption{Members: map[string]report.Address{"db-1": {}, "db-2": {}}}
	second := adoption{Members: map[string]report.Address{"db-1": {}}, Slots: []string{"barman", "db_3", "db_4"}}
	second = second.after(first)
	cluster := report.Cluster{Self: report.Member{Role: report.Primary}, Members: []report.Peer{
		{Name: "db-2", Streaming: true}, {Name: "db-3", Streaming: true}, {Name: "db-4"},
	}}
	if _, drop := planSlots(cluster, nil, second.slots()); !slices.Equal(drop, []string{"db_2", "db_3"}) {
		t.Errorf("got %v", drop)
	}
}
