// Package environ keeps libpq's variables from Howdah's own logins. They would override the
// password files, and the settings that fence a standby.
package environ

import (
	"os"
	"slices"
	"strings"
)

// hidden is written only before any goroutine starts.
var hidden []string

// IsLibpqs takes NAME=VALUE. Those of the image (PG_MAJOR) and of pgBackRest only look like them.
func IsLibpqs(variable string) bool {
	lookalike := strings.HasPrefix(variable, "PG_") || strings.HasPrefix(variable, "PGBACKREST")
	return strings.HasPrefix(variable, "PG") && !lookalike
}

// HideLibpqs takes them out of this process's environment, where pgx would read them.
func HideLibpqs() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); IsLibpqs(variable) {
			hidden = append(hidden, variable)
			_ = os.Unsetenv(name) // it fails only for a name that cannot be there
		}
	}
}

// Whole is the environment for a user's own commands, which may rely on them.
func Whole() []string { return slices.Concat(os.Environ(), hidden) }
