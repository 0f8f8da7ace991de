package hba

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// login is a declared role, with every role of which the spec makes it a member.
type login struct {
	users.Role
	groups map[string]bool
}

func loginsOf(spec users.Spec) (logins []login) {
	memberOf := spec.Memberships()
	for _, role := range spec.Roles {
		l := login{role, map[string]bool{}}
		l.join(role.Name, memberOf)
		logins = append(logins, l)
	}
	return logins
}

func (l login) join(group string, memberOf map[string][]string) {
	if l.groups[group] {
		return
	}
	l.groups[group] = true
	for _, next := range memberOf[group] {
		l.join(next, memberOf)
	}
}

// WithTwins has each rule hold for a user's twin as it does for the user, so that a
// rotation neither locks the user out nor lets it in. A twin is a member of its user,
// so +group and samerole need no help.
func WithTwins(lines []string, spec users.Spec, major int) (amended []string) {
	logins := loginsOf(spec)
	for _, line := range lines {
		r, ok := parse(line, major)
		if !ok {
			amended = append(amended, line)
			continue
		}
		var twins string
		var sameUser []string
		for _, l := range logins {
			named := r.names(l.Name)
			if named {
				twins += "," + pgtext.HBAName(users.Twin(l.Name))
			}
			// The twin's database has the user's name, and not its own.
			applies := named || r.namesGroup(l.groups) || has(r.users, "all")
			if applies && has(r.databases, "sameuser") {
				database, twin := pgtext.HBAName(l.Name), pgtext.HBAName(users.Twin(l.Name))
				sameUser = append(sameUser, r.kind+" "+database+" "+twin+r.tail)
			}
		}
		amended = append(amended, r.head+twins+r.tail)
		amended = append(amended, sameUser...)
	}
	return amended
}

// Check refuses rules that say nothing of some declared user, which would lock that
// user out by an oversight. The superuser is not one of spec.users, and needs no rule.
func Check(state desired.State) error {
	var rules []rule
	for _, line := range state.HBA {
		if r, ok := parse(line, state.Version); ok {
			rules = append(rules, r)
		}
	}
	var forgotten, quoted []string
	for _, l := range loginsOf(state.Users) {
		needsRule := l.Login && !l.Absent && l.Name != state.Superuser
		if needsRule && !slices.ContainsFunc(rules, l.isDecidedBy) {
			forgotten = append(forgotten, pgtext.HBAName(l.Name))
			quoted = append(quoted, strconv.Quote(l.Name))
		}
	}
	if len(forgotten) == 0 {
		return nil
	}
	// The rules stay out of the message: an LDAP rule holds a password.
	shown := strings.Join(forgotten[:min(len(forgotten), 20)], ",")
	return fmt.Errorf("spec.hba: no rule is for the user %s; "+
		"to admit it, add the line `hostssl all %s all scram-sha-256` or a narrower one, "+
		"or to keep out all who are not listed, end with `host all all all reject`", report.List(quoted), shown)
}

// isDecidedBy reports whether a rule shows that its author has thought of this user.
func (l login) isDecidedBy(r rule) bool {
	if r.onlyReplication() && !l.Replication {
		return false
	}
	// A rule that turns everybody away from one network says nothing of who may come from the others.
	return r.names(l.Name) || r.namesGroup(l.groups) || has(r.users, "all") && !r.rejectsSome()
}
