package postgres

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// measurePause is the least time between two walks of the data directory.
const measurePause = 15 * time.Second

// fillingSize gives the size of a volume that is nearly full, and otherwise 0.
func (v volumeSpace) fillingSize() int64 {
	if v.free*100 > v.size*(100-report.FillingPercent) {
		return 0
	}
	return v.size
}

// keepMeasuringData does so only while the operator asks, since a database may have millions of files.
func (s *Server) keepMeasuringData(ctx context.Context) {
	var due time.Time
	ticker := time.NewTicker(s.desired().LeaseDuration / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		switch began := time.Now(); {
		case !s.desired().Orders.MeasureData:
			due = time.Time{}
			s.dataBytes.Store(0)
		case began.After(due) && (s.role() == ha.RolePrimary || s.role() == ha.RoleStandby):
			s.dataBytes.Store(sizeOfData(ctx, s.DataDir))
			due = time.Now().Add(max(measurePause, 10*time.Since(began)))
		}
	}
}

// sizeOfData leaves the WAL out, and passes over the files that go meanwhile. It rounds up to 16 MiB.
func sizeOfData(ctx context.Context, dataDir string) (total int64) {
	_ = filepath.WalkDir(dataDir, func(_ string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == "pg_wal":
			return fs.SkipDir
		case entry.Type().IsRegular():
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return ctx.Err()
	})
	const unit = 16 << 20
	return (total + unit - 1) / unit * unit
}
