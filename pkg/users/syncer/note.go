package syncer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// note remembers which memberships and settings were declared, so that one taken
// out of the spec can be told from one made by hand. It is the last line of the
// role's or database's comment, and so travels with every copy of the data.
type note struct {
	Format     int      `json:"format"`
	MemberOf   []string `json:"memberOf,omitempty"`
	Parameters []string `json:"parameters,omitempty"`
	// Made marks a database that Howdah made, and Admitted are the roles that it gave CONNECT.
	Made     bool     `json:"made,omitempty"`
	Admitted []string `json:"admitted,omitempty"`
	// LockedOut marks a role whose login was taken away when it left the spec.
	LockedOut bool `json:"lockedOut,omitempty"`
	// Coverage is kept on the reader among some default roles.
	Coverage coverage `json:"coverage,omitzero"`
	// Requests is kept on the Witness of a Server, and repeats the ledger's count.
	Requests uint64 `json:"requests,omitempty"`
}

const (
	noteFormat = 1
	notePrefix = "howdah:"
)

// splitComment parts what people wrote from the note.
func splitComment(comment string) (text string, n note) {
	var lines []string
	for line := range strings.SplitSeq(comment, "\n") {
		data, marked := strings.CutPrefix(line, notePrefix)
		isNote := marked && json.Unmarshal([]byte(data), &n) == nil
		if !isNote {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n"), n
}

func joinComment(text string, n note) string {
	if n.equal(note{}) {
		return text
	}
	data, _ := json.Marshal(n) // no field can fail
	return strings.TrimPrefix(text+"\n"+notePrefix+string(data), "\n")
}

// equal leaves the format out.
func (n note) equal(other note) bool {
	return slices.Equal(n.MemberOf, other.MemberOf) && slices.Equal(n.Parameters, other.Parameters) &&
		slices.Equal(n.Admitted, other.Admitted) && n.Made == other.Made &&
		n.LockedOut == other.LockedOut && n.Coverage == other.Coverage && n.Requests == other.Requests
}

// amendNote gives the statement that changes a part of a role's note.
func amendNote(role, comment string, change func(*note)) string {
	text, n := splitComment(comment)
	n.Format = noteFormat
	change(&n)
	return "COMMENT ON ROLE " + pgtext.Identifier(role) + " IS " + pgtext.Literal(joinComment(text, n))
}

// commentAndSettings are what roles and databases both have.
type commentAndSettings struct {
	comment string
	// settings are by lower-case name.
	settings map[string]string
}

func parseSettings(assignments []string) map[string]string {
	settings := map[string]string{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		settings[strings.ToLower(name)] = value
	}
	return settings
}

// declaration is what the spec says of the things that a note lists.
type declaration struct {
	memberOf   []string
	parameters map[string]string
	made       bool
	admitted   []string
	// revocations take back the memberships or admissions that it no longer has.
	revocations []string
}

// planNote takes back what is no longer declared and rewrites the note, in one
// transaction. The object is ROLE "name" or DATABASE "name".
func planNote(e entry, object string, have commentAndSettings, declared declaration) []step {
	text, was := splitComment(have.comment)
	if was.Format > noteFormat {
		// A database's owner can write its comment, and must not stop the rest that way.
		return []step{{entry: e, refusal: "its comment holds a note from a later Howdah"}}
	}
	is := note{
		Format:     noteFormat,
		MemberOf:   sortedSet(declared.memberOf),
		Parameters: slices.Sorted(maps.Keys(declared.parameters)),
		Made:       declared.made,
		Admitted:   declared.admitted,
		Coverage:   was.Coverage,
		Requests:   was.Requests,
	}
	if is.equal(was) {
		return nil
	}
	statements := slices.Clone(declared.revocations)
	for _, name := range was.Parameters {
		if _, set := have.settings[name]; set && !slices.Contains(is.Parameters, name) {
			statements = append(statements, "ALTER "+object+" RESET "+pgtext.Identifier(name))
		}
	}
	statements = append(statements, "COMMENT ON "+object+" IS "+pgtext.Literal(joinComment(text, is)))
	return []step{{entry: e, sql: strings.Join(statements, "; ")}}
}

// quotedLists are the settings in which SET would take a literal for one item.
var quotedLists = []string{"search_path", "temp_tablespaces", "local_preload_libraries", "session_preload_libraries"}

func planSettings(e entry, object string, have commentAndSettings, parameters map[string]string) (steps []step) {
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		value := parameters[name]
		if actual, set := have.settings[name]; set && actual == value {
			continue
		}
		set := "ALTER " + object + " SET " + pgtext.Identifier(name)
		sql := set + " = " + pgtext.Literal(value)
		if slices.Contains(quotedLists, name) {
			// The value is set for this transaction, and copied from there. It may be a search path
			// that a tenant controls, which is safe because the ALTER looks no name up through it.
			local := fmt.Sprintf("SELECT pg_catalog.set_config(%s, %s, true)",
				pgtext.Literal(name), pgtext.Literal(value))
			sql = local + "; " + set + " FROM CURRENT"
		}
		steps = append(steps, step{entry: e, about: "parameter " + name, secret: value, sql: sql})
	}
	return steps
}
