package logging

import (
	"regexp"
	"slices"
	"strings"
)

// secretStart matches where a secret begins, and captures what comes before it.
var secretStart = regexp.MustCompile(`(?i)` + strings.Join([]string{
	// SQL's PASSWORD, with any kind of quotes.
	`(password)(?:\s*(?:e|u&)?'|\s+"|\s+\$\w*\$)`,
	// A connection string, or a rule of pg_hba.conf, which a failed login quotes.
	`(password|passwd|radiussecrets?)\s*=\s*(?:[^\s$]|\$\D)`,
	`(://[^\s:/@]*:)[^\s/]+@`,
	`()SCRAM-SHA-256\$`, `()md5[0-9a-f]{32}`,
}, "|"))

// clues spare most lines the expression, which is slow.
var clues = []string{"passw", "radiussecret", "://", "scram-sha-256$", "md5"}

// redact drops all that follows the start of a password or a verifier, because its
// end cannot be told in a statement that is malformed.
func redact(text string) string {
	lower := strings.ToLower(text)
	if !slices.ContainsFunc(clues, func(clue string) bool { return strings.Contains(lower, clue) }) {
		return text
	}
	match := secretStart.FindStringSubmatchIndex(text)
	if match == nil {
		return text
	}
	return strings.TrimSuffix(text[:slices.Max(match[2:])], " ") + " [redacted]"
}
