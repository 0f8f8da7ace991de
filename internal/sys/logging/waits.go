package logging

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// PostgreSQL keeps no count of commits whose wait for standbys was cancelled. It only
// logs a warning. The supervisor sees the log, and leaves the count in a file for the agent.

// waitsFile holds a decimal number. The 1 is the version of that format.
const waitsFile = "cancelled-waits.1"

// counting is held while the file is changed. The log of one server may still be
// draining when the next one starts.
var counting sync.Mutex

// addCancelledWaits writes the file even for none, by which an agent knows that its supervisor counts.
func addCancelledWaits(runDir string, waits uint64, log *logrus.Entry) {
	counting.Lock()
	defer counting.Unlock()
	count, _ := CancelledWaits(runDir)
	if err := disk.Replace(filepath.Join(runDir, waitsFile), strconv.AppendUint(nil, count+waits, 10)); err != nil {
		log.WithError(err).Warn("Could not note the count of cancelled commit waits")
	}
}

// CancelledWaits reads the count. It is not known if the supervisor is too old to keep one.
func CancelledWaits(runDir string) (count uint64, known bool) {
	data, err := os.ReadFile(filepath.Join(runDir, waitsFile))
	if err != nil {
		return 0, false
	}
	count, err = strconv.ParseUint(string(data), 10, 64)
	return count, err == nil
}

// verboseHeadline finds the SQLSTATE that log_error_verbosity = verbose puts before a message.
var verboseHeadline = regexp.MustCompile(`:  ([0-9A-Z]{5}): `)

// waitSpotter finds the warning in the lines of the log. It has no SQLSTATE of its own,
// so in another language than English it shows only in a verbose log, by where it was raised.
type waitSpotter struct {
	// translated is set within a verbose warning that has not been recognized by its text.
	translated bool
}

func (w *waitSpotter) spots(line string) bool {
	if line == "" || line[0] == '\t' {
		return false
	}
	_, severity, text := split(line)
	message := strings.TrimPrefix(text, "01000: ")
	if severity == "WARNING" && strings.HasPrefix(message, "canceling wait for synchronous replication") {
		w.translated = false
		return true
	}
	if code := verboseHeadline.FindStringSubmatch(line); code != nil {
		// The function's other warning has 57P01. It ends the session, which reports no success.
		w.translated = code[1] == "01000"
		return false
	}
	if w.translated && strings.Contains(line, "SyncRepWaitForLSN, syncrep.c:") {
		w.translated = false
		return true
	}
	return false
}
