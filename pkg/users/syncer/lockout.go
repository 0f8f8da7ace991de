package syncer

import (
	"maps"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// enterUsers notes the users that were in the last spec and are not in this one.
func (l *ledger) enterUsers(last ledger, now observation) {
	wasUser, toDrop := setOf(last.Users), l.toDrop()
	declared := declaredRoles(now.spec)
	for _, role := range now.spec.Roles {
		// A user whose drop is blocked may yet be taken out of the spec.
		if !role.Absent || wasUser[role.Name] && toDrop[roleNamed(role.Name)] {
			l.Users = append(l.Users, role.Name)
		}
	}

	l.Removed = map[string]uint32{}
	for name, oid := range last.Removed {
		actual := now.have.roles[name]
		// Where a failover can take the lock-out back, it must be possible to repeat it.
		finished := actual.lockedOut() && !now.mayLoseCommits
		if actual.oid == oid && !declared[name] && !finished {
			l.Removed[name] = oid
		}
	}
	for _, name := range last.Users {
		actual, exists := now.have.roles[name]
		if exists && !declared[name] && name != now.have.self && now.have.canLogIn(name) {
			l.Removed[name] = actual.oid
		}
	}
}

// declaredRoles is the set of the roles that a spec has an entry for, default roles included.
func declaredRoles(spec users.Spec) map[string]bool {
	names := map[string]bool{}
	for _, role := range spec.Roles {
		names[role.Name] = true
	}
	for _, database := range spec.Databases {
		for _, s := range database.Scopes() {
			for _, role := range defaultRolesOf(s.Prefix) {
				names[role.Name] = true
			}
		}
	}
	return names
}

func (have catalog) canLogIn(user string) bool {
	return have.roles[user].Login || have.roles[users.Twin(user)].Login
}

func (r actualRole) lockedOut() bool {
	_, n := splitComment(r.comment)
	return n.LockedOut
}

// planLockOuts marks each role in the transaction that takes its login away. So a
// lock-out that a failover lost is done again, and a login given back by hand stays.
func planLockOuts(have catalog) (steps []step) {
	for _, name := range slices.Sorted(maps.Keys(have.removed)) {
		actual := have.roles[name]
		if actual.lockedOut() {
			continue
		}
		var statements []string
		for _, login := range []string{name, users.Twin(name)} {
			if have.roles[login].Login {
				statements = append(statements, "ALTER ROLE "+pgtext.Identifier(login)+" NOLOGIN")
			}
		}
		statements = append(statements, amendNote(name, actual.comment, func(n *note) { n.LockedOut = true }))
		steps = append(steps, step{
			entry: entry{users.KindRole, name},
			about: "it was taken out of the spec, and can still log in",
			sql:   strings.Join(statements, "; "),
		})
	}
	return steps
}

// describeUndeclared sorts out the roles that the spec has no entry for.
func (f *Findings) describeUndeclared(spec users.Spec, have catalog) {
	declared := declaredRoles(spec)
	connected := map[string]bool{}
	for _, database := range have.databases {
		maps.Copy(connected, setOf(database.clients))
	}
	for _, name := range slices.Sorted(maps.Keys(have.roles)) {
		switch {
		case declared[name], name == have.self, strings.HasPrefix(name, users.OwnPrefix):
		case have.canLogIn(name):
			f.Undeclared = append(f.Undeclared, name)
		case have.roles[name].lockedOut():
			f.LockedOut = append(f.LockedOut, name)
			if connected[name] || connected[users.Twin(name)] {
				f.StillConnected = append(f.StillConnected, name)
			}
		}
	}
}
