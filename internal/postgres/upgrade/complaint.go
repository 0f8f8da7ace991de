package upgrade

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// These turn what PostgreSQL's programs write into a sentence for status. Values of
// settings and the text of statements stay out, since either may hold a secret.

const complaintLimit = 600

var (
	errorLine = regexp.MustCompile(`(?m)(?:ERROR|FATAL|error): +(.*)$`)
	idleLine  = regexp.MustCompile(`^(\*failure\*|Failure, exiting|the probable cause|child process exited)`)
	// cutShort is how the restores of the other databases end when one has failed, and pg_upgrade stops the server.
	cutShort = regexp.MustCompile(`due to administrator command|system is shutting down`)
	// failedObject is the one that pg_restore could not make.
	failedObject = regexp.MustCompile(`(?m)from TOC entry \d+; \d+ \d+ (.*) \S+$`)
	unknownParam = regexp.MustCompile(`unrecognized configuration parameter "([^"]+)"`)
	invalidParam = regexp.MustCompile(`((?:invalid value|outside the valid range) for parameter "[^"]+")`)
)

func firstGroups(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(groups, match[1]) {
			groups = append(groups, match[1])
		}
	}
	return groups
}

// complaint gives the errors in a program's output, or else the failure to run it.
func (t Tools) complaint(output string, err error) string {
	causes := slices.Concat(firstGroups(invalidParam, output), firstGroups(errorLine, output))
	if len(causes) == 0 {
		return t.shorten(err.Error())
	}
	return t.shorten(strings.Join(causes, "; "))
}

func (t Tools) shorten(text string) string {
	for _, value := range t.Survey.Settings {
		text = strings.ReplaceAll(text, `: "`+value+`"`, "")
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(fmt.Sprintf("%.*s", complaintLimit, text), "?")
}

// explainFailure says why pg_upgrade has failed. That leaves the objects at fault, or the
// errors of its restore, in files below the new data directory.
func (t Tools) explainFailure(newDir, output string, err error) error {
	if output == "" {
		return fmt.Errorf("run pg_upgrade: %w", err)
	}
	reports := filepath.Join(newDir, "pg_upgrade_output.d", "*")
	lists, _ := filepath.Glob(filepath.Join(reports, "*.txt"))
	logs, _ := filepath.Glob(filepath.Join(reports, "log", "pg_upgrade_dump_*.log"))
	var details []string
	for _, path := range lists {
		details = append(details, endOf(path))
	}
	for _, path := range logs {
		log := endOf(path)
		failures := firstGroups(errorLine, log)
		if len(failures) > 0 && !cutShort.MatchString(failures[0]) {
			details = slices.Concat(details, restoredDatabase(log), firstGroups(failedObject, log), failures)
		}
	}
	if len(details) == 0 {
		logs, _ = filepath.Glob(filepath.Join(reports, "log", "pg_upgrade_[su]*.log"))
		for _, path := range logs {
			details = append(details, firstGroups(errorLine, endOf(path))...)
		}
	}
	said := t.shorten(lastWords(output))
	if len(details) > 0 {
		said += " (" + t.shorten(strings.Join(details, "; ")) + ")"
	}
	return errors.New("pg_upgrade failed at: " + said)
}

var dumpFile = regexp.MustCompile(`pg_upgrade_dump_(\d+)\.custom`)

// restoredDatabase names the one that a log of pg_restore is about. The log gives only its OID for sure.
func restoredDatabase(log string) []string {
	oids := firstGroups(dumpFile, log)
	if len(oids) == 0 {
		return nil
	}
	return []string{"the database with OID " + oids[0]}
}

// lastWords gives what pg_upgrade has said after its last step that went well, less its pointers to files.
func lastWords(output string) string {
	var words []string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		saysNothing := strings.Contains(line, "pg_upgrade_output.d") || idleLine.MatchString(line)
		switch {
		case strings.HasSuffix(line, "  ok"), strings.HasPrefix(line, "---"):
			words = nil
		case !saysNothing:
			words = append(words, strings.Replace(line, "  fatal", ".", 1))
		}
	}
	return strings.ReplaceAll(strings.Join(strings.Fields(strings.Join(words, " ")), " "), " .", ".")
}

// endOf gives the end of a file, or nothing if that cannot be read.
func endOf(path string) string {
	const limit = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-limit, io.SeekEnd) // a shorter file is read from its start
	end, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(end)
}
