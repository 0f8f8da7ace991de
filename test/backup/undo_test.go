package backup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// written is a cluster with a client that keeps writing. The client's table was made after
// early, so it commits nothing while the cluster is restored to there.
type written struct {
	*cluster
	load  lab.Load
	early desired.Target
	// sequence is that of the last restore that was asked for.
	sequence uint64
}

func newWritten(t *testing.T, size int, storages ...desired.Storage) *written {
	c := newCluster(t, size, storages...)
	c.start()
	w := &written{cluster: c, early: desired.Target{Archive: c.backUp().Archive, Name: "early"}}
	c.awaitWhole().sql("SELECT pg_create_restore_point('early')")
	var uris []string
	for _, m := range c.members {
		uris = append(uris, m.uri())
	}
	w.load = lab.StartLoad(t, uris...)
	return w
}

func (w *written) askRestore(by *member, target desired.Target) {
	w.sequence++
	w.state.Orders.Restore = desired.RestoreOrder{
		Sequence: w.sequence, Member: by.file.Name, Storage: "main", Target: target, Asked: time.Now().UTC(),
	}
	w.tell()
}

// awaitRestore gives the failure, if there is one, and then takes the order back as the operator does.
func (w *written) awaitRestore(by *member) (failure string) {
	w.t.Helper()
	order := strconv.FormatUint(w.sequence, 10)
	r := by.await("the end of restore "+order, func(r report.Member) bool {
		return r.Restores == w.sequence || r.Restore.Order == order && r.Restore.Failure != ""
	})
	w.state.Orders.Restore = desired.RestoreOrder{}
	w.tell()
	if r.Restores == w.sequence {
		return ""
	}
	return r.Restore.Failure
}

func (w *written) mustRestore(by *member) {
	w.t.Helper()
	if failure := w.awaitRestore(by); failure != "" {
		w.t.Fatal(failure)
	}
}

// undo goes back to the end of an archive, and finds every commit that the client was told of.
func (w *written) undo(left string) {
	w.t.Helper()
	leader := w.awaitWhole()
	w.askRestore(leader, desired.Target{Archive: left})
	leader.await("a wait for a backup", func(r report.Member) bool {
		return strings.Contains(r.Restore.Step, "waiting for a backup")
	})
	w.backUp()
	w.mustRestore(leader)
	w.load.Verify()
}

func TestARestoreInPlaceCanBeUndone(t *testing.T) {
	t.Parallel()
	w := newWritten(t, 1, volumeStorage(t, "main"))
	// The backup that follows the restore must not remove the one that the undo needs.
	w.state.Backup.KeepCount = 1
	only := w.members[0]
	w.askRestore(only, w.early)
	w.mustRestore(only)
	w.backUp()
	only.sql("SELECT pg_switch_wal()")
	w.awaitWhole()
	w.state.Orders.Finished = "again"
	w.tell()
	only.await("a survey", func(r report.Member) bool {
		survey := r.Leading.Archives[0].Survey
		return survey != nil && survey.After == "again"
	})
	w.askRestore(only, desired.Target{Archive: w.early.Archive})
	w.mustRestore(only)
	w.load.Verify()
}

func TestARestoreInPlaceCanBeUndoneThoughTheLeaderDies(t *testing.T) {
	t.Parallel()
	w := newWritten(t, 3, volumeStorage(t, "main"))
	leader := w.awaitWhole()
	restorer, term := w.other(leader), leader.report().Term
	w.askRestore(restorer, w.early)
	restorer.await("the claim", func(r report.Member) bool { return r.Term > term })
	leader.kill()
	w.mustRestore(restorer)
	w.start()
	w.undo(w.early.Archive)
}

func TestARestoreInPlaceCanBeUndoneThoughItsMemberDies(t *testing.T) {
	t.Parallel()
	w := newWritten(t, 3, volumeStorage(t, "main"))
	leader := w.awaitWhole()
	restorer := w.other(leader)
	volume := restorer.report().Volume
	w.askRestore(restorer, w.early)
	restorer.await("that it has taken the restored data up", func(r report.Member) bool {
		return r.Volume != "" && r.Volume != volume && r.Role != report.Standby
	})
	restorer.kill()
	// Unless it had won by then, the others go on, with commits that it has not archived.
	after := leader.await("a leader", func(r report.Member) bool { return r.Leader != "" })
	if after.Restores == 0 {
		w.load.AwaitCommits()
	}
	w.start()
	w.mustRestore(restorer)
	w.undo(w.early.Archive)
}

func TestARestoreInPlaceDiscardsNothingThatItCannotArchive(t *testing.T) {
	t.Parallel()
	second := volumeStorage(t, "second")
	w := newWritten(t, 2, volumeStorage(t, "main"), second)
	leader := w.awaitWhole()
	restorer, term := w.other(leader), leader.report().Term
	refuse := func(folder string) (failure string) {
		t.Helper()
		dir := filepath.Join(second.Dir, second.Root, w.early.Archive, folder)
		if err := os.MkdirAll(dir, 0o700); err != nil || os.Chmod(dir, 0o500) != nil {
			t.Fatal("could not make the storage read-only", err)
		}
		defer func() { _ = os.Chmod(dir, 0o700) }()
		w.askRestore(restorer, w.early)
		return w.awaitRestore(restorer)
	}

	if why := refuse(""); !strings.Contains(why, "storage second cannot take the last WAL") {
		t.Errorf("with a storage that takes nothing, the failure is %q", why)
	}
	if now := leader.report().Term; now != term {
		t.Errorf("the term went from %d to %d, though the storage was seen to fail in time", term, now)
	}
	// This one fails only once the primary has been stopped.
	if why := refuse("seals"); !strings.Contains(why, "could not archive the last WAL: storage second") {
		t.Errorf("with a storage that fails late, the failure is %q", why)
	}
	w.awaitWhole()
	w.load.Verify()
}

// seal archives the WAL of a server that has stopped.
func (o *origin) seal(ctx context.Context) (ha.Position, error) {
	o.t.Helper()
	dir, err := wal.Open(o.DataDir)
	if err != nil {
		o.t.Fatal(err)
	}
	held, err := dir.History(0)
	if err != nil {
		o.t.Fatal(err)
	}
	j := o.job
	j.Kind = job.Seal
	j.End = held.End
	j.Asked = time.Now()
	return held.End, job.Run(ctx, pgtest.Program("archiver"), j, func(job.Event) {})
}

func TestASealLeavesNoHoleAndOutlastsADeposedPrimary(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{Dir: t.TempDir()})
	o.backUp()
	o.archiveAll()
	early := o.catalog().Mark
	o.sql("INSERT INTO t VALUES (1)")
	segment := filepath.Join(o.DataDir, "pg_wal", ask(t, o.Server, "pg_walfile_name(pg_switch_wal() - 1)"))
	o.fork()
	o.sql("INSERT INTO t VALUES (2)", "SELECT pg_switch_wal()", "INSERT INTO t VALUES (3)")
	o.Stop()

	if err := os.Rename(segment, segment+".away"); err != nil {
		t.Fatal(err)
	}
	if _, err := o.seal(t.Context()); !strings.Contains(fmt.Sprint(err), filepath.Base(segment)+" is neither") {
		t.Errorf("without a segment, the seal gave %v", err)
	}
	if err := os.Rename(segment+".away", segment); err != nil {
		t.Fatal(err)
	}
	end, err := o.seal(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	late := o.catalog().Mark
	late.End.LSN = end.LSN - end.LSN%(16<<20)
	late.Time = early.Time
	late.Sealed = false
	storage, _ := archive.Open(o.job.Backup.Storages[0])
	if err := storage.Archive(o.job.Archive).SetMark(t.Context(), late); err != nil {
		t.Fatal(err)
	}
	o.expect(desired.Target{}, "123")
}
