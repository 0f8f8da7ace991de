package take

import (
	"fmt"
	"os"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/page"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// A page that fails its checksum is read again rereads times, since the server may have been writing it.
	rereads     = 20
	rereadPause = 50 * time.Millisecond
)

// pageChecker keeps damaged pages out of a backup. One that had them would in time
// have retention remove the last good copy.
type pageChecker struct {
	control wal.Control
	start   ha.LSN
	// suspect is about the page with the highest LSN among those that failed, but that
	// the WAL will replace if that LSN is true.
	suspect    error
	suspectLSN ha.LSN
}

func (c *pageChecker) check(source *os.File, file dataFile, p page.Page, offset int64) error {
	block := file.segment*c.control.SegmentBlocks + uint32(offset/page.Size)
	for attempt := 0; c.control.Checksums && !p.Intact(block); attempt++ {
		damage := fmt.Errorf("block %d of %s fails its checksum on this member", offset/page.Size, file.Path)
		if p.LSN() >= c.start {
			if p.LSN() > c.suspectLSN {
				c.suspect, c.suspectLSN = damage, p.LSN()
			}
			return nil
		}
		if attempt == rereads {
			return damage
		}
		if attempt > 0 {
			time.Sleep(rereadPause)
		}
		if err := readPadded(source, p, offset); err != nil {
			return err
		}
	}
	return nil
}

// settle fails if a page claimed a change that no WAL up to the backup's end has made.
func (c *pageChecker) settle(end ha.LSN) error {
	if c.suspectLSN > end {
		return c.suspect
	}
	return nil
}
