package restore

import (
	"os"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// patientAsks is how often a server asks for the same WAL before it is known to be waiting.
// One that replays asks at most three times, when it starts.
const patientAsks = 10

// reading follows a server that takes no connections. Its control file does not show how far it
// has come. But it runs restore_command before it opens a segment in pg_wal, and again and again
// while it waits for one.
type reading struct {
	// file is where the command leaves the name that it was given, at askedAt.
	file    string
	askedAt time.Time
	// furthest is the start of the last segment that it has come to. It may go back, from the
	// checkpoint to where replay begins, or to the start of a record that is cut short.
	furthest ha.LSN
	// asks counts the requests for that segment.
	asks int
}

// command always fails, so that PostgreSQL goes on to pg_wal.
func (r *reading) command() string {
	quoted := strings.NewReplacer("'", `'\''`, "%", "%%").Replace(r.file)
	return "printf %%s %f >'" + quoted + "'; exit 1"
}

// look passes over a file that is being written, or that names a history file.
func (r *reading) look(segmentSize ha.LSN) {
	info, err := os.Stat(r.file)
	if err != nil {
		return
	}
	name, _ := os.ReadFile(r.file)
	start, isSegment := wal.ParseSegmentName(string(name), segmentSize)
	// Two requests can fall into one tick of the file system's clock.
	isNew := !info.ModTime().Equal(r.askedAt) || start.LSN > r.furthest
	if isSegment && isNew {
		r.askedAt = info.ModTime()
		r.asked(start.LSN)
	}
}

func (r *reading) asked(segment ha.LSN) {
	if segment > r.furthest {
		r.furthest = segment
		r.asks = 0
	}
	if segment == r.furthest {
		r.asks++
	}
}

// forget is for when the server may have got what it asked for.
func (r *reading) forget() { r.asks = 0 }

func (r *reading) waits() bool { return r.asks >= patientAsks }
