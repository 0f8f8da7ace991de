package postgres

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/logging"
)

const (
	// steadyTime is how long a server must take connections for its earlier exits to be forgotten.
	steadyTime = 3 * time.Second
	// logTail is how much of the end of a log file is searched for the cause of an exit.
	logTail = 16 << 10
)

// exits are the starts in a row that have failed, or that have ended though nobody asked for it.
// Its methods do no I/O. Server.mutex guards it.
type exits struct {
	count int
	// cause is PostgreSQL's own line, if it has written one.
	cause string
	// openedAt is zero until the present postmaster has answered.
	openedAt time.Time
}

func (e *exits) exited() {
	e.count++
	e.openedAt = time.Time{}
}

func (e *exits) answered(now time.Time) {
	if e.openedAt.IsZero() {
		e.openedAt = now
	}
	if now.Sub(e.openedAt) > steadyTime {
		*e = exits{}
	}
}

// failure is empty unless PostgreSQL keeps exiting. One exit is a crash, which the protocol deals with.
func (e *exits) failure() string {
	if e.count < 2 {
		return ""
	}
	return cmp.Or(e.cause, "it has logged no cause, or its supervisor is too old to tell")
}

// learnWhyItExited is for after the exit has been told, since an election must not wait for it.
func (s *Server) learnWhyItExited() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	output, _ := s.supervisor().LastOutput(ctx)
	cause := logging.FatalLine(output)
	if cause == "" && strings.Contains(output, "logging collector") {
		cause = logging.FatalLine(s.endOfLogFile())
	}
	s.update(func() {
		s.exits.cause = cause
		s.settings.explainFailedStart(cause)
	})
}

// startRefused takes a start that did not get as far as a postmaster.
func (s *Server) startRefused(err error) {
	s.update(func() {
		s.exits.exited()
		s.exits.cause = cmp.Or(logging.FatalLine(err.Error()), err.Error())
	})
}

// endOfLogFile gives nothing unless logging_collector writes plain text.
func (s *Server) endOfLogFile() string {
	current, _ := os.ReadFile(s.dataFile("current_logfiles"))
	line, _, _ := strings.Cut(string(current), "\n")
	path, isPlain := strings.CutPrefix(line, "stderr ")
	if !isPlain {
		return ""
	}
	file, err := os.Open(settingPath(s.DataDir, path))
	if err != nil {
		return ""
	}
	defer file.Close()
	// A file that is shorter than this is read from its start.
	_, _ = file.Seek(-logTail, io.SeekEnd)
	end, _ := io.ReadAll(io.LimitReader(file, logTail))
	return string(end)
}
