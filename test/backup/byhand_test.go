package backup

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// restoreByHand follows the manual, with its steps for a plain tar or those for layers.
func (o *origin) restoreByHand(layered bool) *pgtest.Server {
	o.t.Helper()
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(os.Getenv(manualEnv), -1)
	if len(steps) != 4 {
		o.t.Fatalf("the manual has %d steps", len(steps))
	}
	filter(o.t, nil, "age", "--version")
	filter(o.t, nil, "jq", "--version")
	unpack := steps[1][1]
	if layered {
		unpack = steps[2][1]
	}
	server := newServer(o.t, o.BinDir)
	shell := exec.Command("bash", "-euo", "pipefail", "-c", steps[0][1]+unpack+steps[3][1])
	shell.Dir = server.Dir
	shell.Env = append(os.Environ(), "ARCHIVE="+o.file(""), "PATH="+o.BinDir+":"+os.Getenv("PATH"))
	_ = os.WriteFile(server.Dir+"/key.txt", []byte(o.job.Backup.Storages[0].Keys), 0o600)
	if out, err := shell.CombinedOutput(); err != nil {
		o.t.Fatal(err, string(out))
	}
	server.Launch(o.t, "hot_standby=off")
	return server
}

func TestTheStepsToRestoreByHandWork(t *testing.T) {
	t.Parallel()
	for i, keys := range []string{"", strings.ReplaceAll(newKey(), "\r", "")} {
		o := newOrigin(t, pgtest.Pick(t, uint64(i)), desired.Storage{Dir: t.TempDir(), Keys: keys})
		o.sql("CREATE TABLE gone AS SELECT generate_series(1, 10000)", "CREATE TABLE shrunk AS TABLE gone")
		o.backUp()
		o.sql("INSERT INTO t VALUES (1)")
		o.fork()
		o.sql("INSERT INTO t VALUES (2)")
		o.archiveAll()
		if got := ask(t, o.restoreByHand(false), rows); got != "12" {
			t.Errorf("a full backup gave %s", got)
		}

		o.sql("DROP TABLE gone", "DELETE FROM shrunk WHERE generate_series > 10", "VACUUM shrunk",
			"CREATE TABLE empty ()")
		o.backUp()
		o.sql("INSERT INTO t VALUES (3)")
		want := contents(t, o.Server)
		o.Stop()
		if _, err := run(t.Context(), job.Flush, o.job); err != nil {
			t.Fatal(err)
		}
		expectSame(t, o.restoreByHand(true), want)
	}
}

// backUpInFormat1 stores PostgreSQL's own tar and manifest, as the first release did.
func (o *origin) backUpInFormat1() {
	o.t.Helper()
	dir, began := pgtest.TempDir(o.t), time.Now().UTC()
	command := o.Command("pg_basebackup", "--pgdata="+dir, "--dbname="+o.Conninfo(pgtest.Superuser, "postgres"),
		"--format=tar", "--wal-method=fetch", "--checkpoint=fast", "--no-sync")
	if out, err := command.CombinedOutput(); err != nil {
		o.t.Fatal(err, string(out))
	}
	tar, _ := os.ReadFile(dir + "/base.tar")
	manifest, _ := os.ReadFile(dir + "/backup_manifest")
	position := func(field string) ha.Position {
		lsn, _ := pgtext.ParseLSN(string(regexp.MustCompile(field + `": "(.*?)"`).FindSubmatch(manifest)[1]))
		return ha.Position{Timeline: 1, LSN: ha.LSN(lsn)}
	}
	control, _ := wal.ReadControl(o.DataDir)
	backup := archive.Backup{
		Format: 1, ID: archive.BackupID(began), Archive: o.job.Archive, Version: o.job.Site.Version,
		SystemID: control.SystemID, SegmentSize: control.SegmentSize, Size: int64(len(tar)),
		Began: began, Ended: time.Now().UTC(), Start: position("Start-LSN"), End: position("End-LSN"),
	}
	storage := o.job.Backup.Storages[0]
	folder := filepath.Join(storage.Dir, storage.Root, o.job.Archive, "backups", backup.ID)
	_ = os.MkdirAll(folder, 0o700)
	store := func(stream string, data []byte) (pieces int) {
		for ; len(data) > 0; pieces++ {
			size := min(len(data), 16<<20)
			name := fmt.Sprintf("%s/%s.%08d.zst", folder, stream, pieces)
			_ = os.WriteFile(name, filter(o.t, data[:size], "zstd"), 0o600)
			data = data[size:]
		}
		return pieces
	}
	backup.Pieces = store("base.tar", tar)
	backup.ManifestPieces = store("backup_manifest", manifest)
	description, _ := json.Marshal(backup)
	_ = os.WriteFile(folder+"/backup.json", description, 0o600)
}

func TestABackupOfTheFirstFormatRestores(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		o := newOrigin(t, binDir, desired.Storage{Dir: t.TempDir()})
		o.sql("INSERT INTO t VALUES (1)")
		o.backUpInFormat1()
		o.expect(desired.Target{}, "1")
		o.sql("INSERT INTO t VALUES (2)")
		o.archiveAll()
		o.expect(desired.Target{}, "12")
		if next := o.backUp(); next.Parent != "" || !strings.Contains(next.WhyFull, "has format 1") {
			t.Errorf("the next backup is %+v", next)
		}
	})
}
