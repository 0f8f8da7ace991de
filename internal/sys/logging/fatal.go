package logging

import (
	"fmt"
	"regexp"
	"strings"
)

// fatalLimit bounds what FatalLine gives.
const fatalLimit = 400

var (
	// ofSession matches the messages that end a session or a WAL receiver, and not the server.
	ofSession = regexp.MustCompile(`^(the database system is|terminating |connection to client|sorry, too many|` +
		`remaining connection slots|.* authentication failed|no pg_hba.conf entry|pg_hba.conf rejects|role "|` +
		`database "|(streaming .* )?could not connect to the primary|could not (start|receive|send).* (WAL|stream))`)
	// leadsUp matches the messages that give the cause of the fatal one after them.
	leadsUp = regexp.MustCompile(`^(could not|invalid|syntax error|unrecognized|.* is outside the valid range)`)
	// quotedValue matches the value of a parameter, which may be secret.
	quotedValue = regexp.MustCompile(`(parameter "[^"]*"): ".*`)
	// bySignal leaves out the process id, which would make each repeat a new message.
	bySignal = regexp.MustCompile(`^(.*) \(PID \d+\) (was terminated by signal .*)`)
)

// FatalLine finds why a server ended in the last of its output. It is empty if that does not say.
func FatalLine(output string) string {
	var fatal, killed, before string
	var wantsDetail bool
	for line := range strings.Lines(output) {
		prefix, severity, text := split(strings.TrimSpace(line))
		text = redact(quotedValue.ReplaceAllString(text, "$1"))
		known := prefixForm.FindStringSubmatch(prefix)
		hasUser := known != nil && known[3] != ""
		endsServer := severity == "PANIC" || severity == "FATAL" && !hasUser && !ofSession.MatchString(text)
		switch {
		case endsServer:
			fatal = severity + ": " + text
			if before != "" {
				fatal += " (" + before + ")"
			}
		// The postmaster writes this way of parameters that do not fit each other.
		case severity == "" && strings.HasPrefix(text, "postgres: "):
			fatal = text
		case severity == "DETAIL" && wantsDetail:
			fatal += " (" + text + ")"
		case severity == "LOG" && bySignal.MatchString(text):
			killed = bySignal.ReplaceAllString(text, "$1 $2")
		case severity == "LOG" && strings.HasPrefix(text, "database system is ready"):
			fatal = ""
		}
		wantsDetail = endsServer
		if severity == "LOG" && leadsUp.MatchString(text) {
			before = text
		} else if severity != "HINT" && severity != "WARNING" {
			before = ""
		}
	}
	if fatal == "" {
		fatal = killed
	}
	return strings.ToValidUTF8(fmt.Sprintf("%.*s", fatalLimit, fatal), "?")
}
