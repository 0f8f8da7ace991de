package take

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func backupAt(id string, timeline ha.Timeline, lsn ha.LSN) archive.Backup {
	return archive.Backup{
		Format: archive.BackupFormat, ID: id, Size: 1000, Layers: []archive.Layer{{ID: id, Size: 1000}},
		Start: ha.Position{Timeline: timeline, LSN: lsn}, End: ha.Position{Timeline: timeline, LSN: lsn + 10},
	}
}

func TestWhatABackupBuildsOn(t *testing.T) {
	addLayers := func(b *archive.Backup, count int, layer archive.Layer) {
		for range count {
			b.Layers = append(b.Layers, layer)
		}
	}
	attempt := func(s *situation, parent string, layers int) {
		s.attempt = new(backupAt("cut", 2, 600))
		s.attempt.Parent = parent
		s.attempt.Layers = nil
		addLayers(s.attempt, layers, archive.Layer{ID: "cut", Unfinished: true})
	}
	for name, c := range map[string]struct {
		change func(*situation)
		// want is the first layer, or else a part of the reason for a full backup.
		want string
	}{
		"the newest":       {func(*situation) {}, "b"},
		"a full one":       {func(s *situation) { s.wish = operation.FullBackup }, "full: "},
		"none":             {func(s *situation) { s.backups = nil }, "no backup"},
		"a lost branch":    {func(s *situation) { s.backups[1].End.LSN = 501 }, "a"},
		"a member behind":  {func(s *situation) { s.backups[1] = backupAt("b", 2, 701) }, "yet to replay"},
		"a later timeline": {func(s *situation) { s.backups[1] = backupAt("b", 3, 650) }, "yet to replay"},
		"checksums":        {func(s *situation) { s.next.Checksums = true }, "checksums"},
		"many layers":      {func(s *situation) { addLayers(&s.backups[1], 19, archive.Layer{}) }, "20 layers"},
		"large layers":     {func(s *situation) { addLayers(&s.backups[1], 1, archive.Layer{Size: 501}) }, "as large"},
		"a long chain that is asked for": {func(s *situation) {
			s.wish = operation.IncrementalBackup
			addLayers(&s.backups[1], 30, archive.Layer{Size: 1000})
		}, "b"},
		"an attempt":            {func(s *situation) { attempt(s, "b", 1) }, "cut"},
		"a full attempt":        {func(s *situation) { attempt(s, "", 1) }, "cut"},
		"an attempt on another": {func(s *situation) { attempt(s, "a", 1) }, "b"},
		"too many attempts":     {func(s *situation) { attempt(s, "b", mostAttempts) }, "b"},
		"an incremental attempt for a full one": {func(s *situation) {
			s.wish = operation.FullBackup
			attempt(s, "b", 1)
		}, "full: "},
	} {
		s := situation{
			next:    backupAt("next", 2, 700),
			lineage: ha.History{Forks: []ha.Position{{Timeline: 1, LSN: 500}}, End: ha.Position{Timeline: 2, LSN: 1e9}},
			backups: []archive.Backup{backupAt("a", 1, 100), backupAt("b", 1, 200)},
		}
		c.change(&s)
		chosen := s.choose()
		isFull := len(chosen.layers) == 0
		if isFull && (len(c.want) < 4 || !strings.Contains("full: "+chosen.whyFull, c.want)) ||
			!isFull && chosen.layers[0].ID != c.want {
			t.Errorf("%s: got %+v, want %s", name, chosen, c.want)
		}
	}
}
