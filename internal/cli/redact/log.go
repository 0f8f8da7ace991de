package redact

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
)

// serverTrouble matches the SQLSTATEs of connections, logins, resources, shutdowns,
// I/O and corruption, whose messages quote no data.
var serverTrouble = regexp.MustCompile(`^(08|28|53|57|58|XX)`)

// Log gives a member's log without what clients have sent: statements, and the
// messages that may quote them. The result must still go through Text.
func Log(log []byte) []byte {
	var kept []byte
	crashing := false
	for line := range bytes.Lines(log) {
		var fields map[string]any
		if json.Unmarshal(line, &fields) != nil || fields == nil {
			// Of the lines that are not JSON, only the trace of a Go program's crash is known to be harmless.
			crashing = crashing || beginsCrash(line)
			if !crashing {
				line = []byte(Mark + "\n")
			}
			kept = append(kept, line...)
			continue
		}
		crashing = false
		if fields["source"] == "postgres" {
			redactEntry(fields)
			line, _ = json.Marshal(fields) // it has just been decoded
			line = append(line, '\n')
		}
		kept = append(kept, line...)
	}
	return kept
}

func beginsCrash(line []byte) bool {
	return bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: "))
}

// redactEntry takes out of one of PostgreSQL's messages whatever a client may have written.
func redactEntry(fields map[string]any) {
	severity, _ := fields["severity"].(string)
	state, _ := fields["sqlstate"].(string)
	// A parallel or background worker has no user, and yet runs the users' code.
	ofQuery := fields["context"] != nil || fields["statement"] != nil || fields["query"] != nil ||
		slices.Contains([]string{"ERROR", "WARNING", "NOTICE", "INFO"}, severity)
	// There is no pid if the user has changed log_line_prefix, and then any line may be a session's.
	mayBeOfSession := fields["user"] != nil || fields["pid"] == nil || ofQuery
	if mayBeOfSession && !serverTrouble.MatchString(state) && severity != "PANIC" {
		fields["msg"] = Mark
	}
	for _, name := range []string{"statement", "query", "context", "detail", "hint", "prefix"} {
		if fields[name] != nil {
			fields[name] = Mark
		}
	}
}
