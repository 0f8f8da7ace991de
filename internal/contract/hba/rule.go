// Package hba reads the host rules of a spec as PostgreSQL does, as far as it takes
// to tell which declared users they apply to. It does no I/O.
package hba

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// field may be a list and hold quotes. A space ends it, unless a comma comes first.
	field    = `((?:"[^"]*"|,\s*|[^\s"#])+)`
	ruleForm = regexp.MustCompile(`^(` + field + `\s+` + field + `\s+` + field + `)(.*)$`)
	listItem = regexp.MustCompile(`(?:"[^"]*"|[^\s",])+`)
	// wholeNetwork is how a rule that is for every address goes on after its users.
	wholeNetwork = regexp.MustCompile(`^\s+(all|"?[0.:]+/0"?|[0.:]+\s+[0.:]+)\s`)
	rejection    = regexp.MustCompile(`^\s+\S+(\s+[0-9A-Fa-f.:]+)?\s+"?reject"?(\s|#|$)`)
)

// token is one item of a list.
type token struct {
	text string
	// quoted takes the meaning from keywords, and from a leading + or @.
	quoted bool
	// pattern is set if the text is a regular expression.
	pattern *regexp.Regexp
}

func (t token) is(keyword string) bool { return !t.quoted && t.text == keyword }

// rule is one line, whose head ends with the list of users.
type rule struct {
	head, tail       string
	kind             string
	databases, users []token
}

// parse fails for a line that PostgreSQL will refuse too.
func parse(line string, major int) (r rule, ok bool) {
	parts := ruleForm.FindStringSubmatch(line)
	if parts == nil {
		return r, false
	}
	r = rule{head: parts[1], kind: parts[2], tail: parts[5]}
	r.databases, r.users = tokens(parts[3], major), tokens(parts[4], major)
	return r, true
}

func tokens(list string, major int) (all []token) {
	for _, item := range listItem.FindAllString(list, -1) {
		t := token{text: unquote(item), quoted: item[0] == '"'}
		if expression, isPattern := strings.CutPrefix(t.text, "/"); isPattern && major >= 16 {
			// One that Go cannot read matches nobody here, so a list that rests on it is refused.
			t.pattern, _ = regexp.Compile(expression)
		}
		all = append(all, t)
	}
	return all
}

// unquote drops quotes, except that two of them within quotes stand for one.
func unquote(item string) string {
	var text strings.Builder
	within := false
	for i := 0; i < len(item); i++ {
		switch {
		case item[i] != '"':
			text.WriteByte(item[i])
		case within && strings.HasPrefix(item[i:], `""`):
			text.WriteByte('"')
			i++
		default:
			within = !within
		}
	}
	return text.String()
}

func has(list []token, keyword string) bool {
	return slices.ContainsFunc(list, func(t token) bool { return t.is(keyword) })
}

// names reports whether the rule has a role by its name, or by a pattern for its name.
// The names in an @file cannot be known here.
func (r rule) names(role string) bool {
	return slices.ContainsFunc(r.users, func(t token) bool {
		if t.pattern != nil {
			return t.pattern.MatchString(role)
		}
		special := t.is("all") || !t.quoted && (strings.HasPrefix(t.text, "+") || strings.HasPrefix(t.text, "@"))
		return !special && t.text == role
	})
}

// namesGroup reports whether the rule has one of some roles with a +.
func (r rule) namesGroup(groups map[string]bool) bool {
	return slices.ContainsFunc(r.users, func(t token) bool {
		group, isGroup := strings.CutPrefix(t.text, "+")
		return isGroup && !t.quoted && groups[group]
	})
}

func (r rule) onlyReplication() bool {
	return !slices.ContainsFunc(r.databases, func(t token) bool { return !t.is("replication") })
}

// rejectsSome reports whether the rule turns away only some networks, databases or
// kinds of connection, and so leaves the others to a later rule.
func (r rule) rejectsSome() bool {
	coversTLS := r.kind != "hostnossl" && r.kind != "hostgssenc"
	whole := coversTLS && has(r.databases, "all") && wholeNetwork.MatchString(r.tail)
	return rejection.MatchString(r.tail) && !whole
}
