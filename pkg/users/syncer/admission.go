package syncer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// unfinishedLimit is the connection limit of a database between its creation and its
// opening. CREATE DATABASE cannot share a transaction with a REVOKE, so the database is
// made shut. After a crash, this limit tells it from one that a person has shut.
const unfinishedLimit = 2147480015

func (d actualDatabase) unfinished() bool {
	return !d.allowsConnections && d.connectionLimit == unfinishedLimit
}

func (d actualDatabase) madeByHowdah() bool {
	_, n := splitComment(d.comment)
	return n.Made || d.unfinished()
}

// yetToMake reports whether a database is missing, or has never let anyone in.
func (have catalog) yetToMake(database string) bool {
	actual, exists := have.databases[database]
	return !exists || actual.unfinished()
}

// planOpening lets sessions into a new database, in the transaction that closes it to PUBLIC.
func planOpening(e entry, object string) step {
	sql := "REVOKE CONNECT ON " + object + " FROM PUBLIC; " +
		"COMMENT ON " + object + " IS " + pgtext.Literal(joinComment("", note{Format: noteFormat, Made: true})) + "; " +
		"ALTER " + object + " ALLOW_CONNECTIONS true CONNECTION LIMIT -1"
	return step{entry: e, vital: true, sql: sql}
}

// roleIndex looks the wanted roles up.
type roleIndex struct {
	// wanted are the roles that are to exist, and absent the users that are not.
	wanted, absent map[string]bool
	// members are the direct members of each role.
	members map[string][]wantedRole
}

func newRoleIndex(spec users.Spec, roles []wantedRole) roleIndex {
	r := roleIndex{wanted: map[string]bool{}, absent: map[string]bool{}, members: map[string][]wantedRole{}}
	for _, role := range spec.Roles {
		r.absent[role.Name] = role.Absent
	}
	for _, role := range roles {
		r.wanted[role.Name] = !role.Absent
		for _, group := range role.MemberOf {
			r.members[group] = append(r.members[group], role)
		}
	}
	return r
}

// notInheriting lists the members of some groups, at any depth, that do not inherit their rights.
func (r roleIndex) notInheriting(groups []string) (names []string) {
	queue, reached := slices.Clone(groups), setOf(groups)
	for i := 0; i < len(queue); i++ {
		for _, member := range r.members[queue[i]] {
			if reached[member.Name] {
				continue
			}
			reached[member.Name] = true
			queue = append(queue, member.Name)
			if member.NoInherit {
				names = append(names, member.Name)
			}
		}
	}
	return names
}

// admitted lists the roles that need a grant of CONNECT of their own. The owner has
// that right, default roles get it with their other rights, and twins inherit it.
// A database that Howdah did not make gains only the roles that its entry lists.
func admitted(database users.Database, owner string, made bool, roles roleIndex, have catalog) []string {
	names := slices.Clone(database.Users)
	groups := slices.Clone(database.Users)
	if made {
		names = append(names, database.Guests...)
		for _, schema := range database.Schemas {
			// A missing owner is told of with its schema.
			if !schema.Absent && roles.know(schema.Owner, have) {
				names = append(names, schema.Owner)
			}
		}
		groups = append(slices.Clone(names), owner)
		for _, s := range database.Scopes() {
			if !s.Absent {
				groups = append(groups, s.ReaderRole())
			}
		}
	}
	names = append(names, roles.notInheriting(groups)...)
	// A grant would block the drop of a role.
	return slices.DeleteFunc(sortedSet(names), func(name string) bool { return name == owner || roles.absent[name] })
}

// know reports whether a role exists or is about to.
func (r roleIndex) know(name string, have catalog) bool {
	_, exists := have.roles[name]
	return r.wanted[name] || exists
}

// connectRevocations takes CONNECT from the roles that had it only because an earlier spec named them.
func connectRevocations(object, owner string, actual actualDatabase, names []string) (statements []string) {
	_, was := splitComment(actual.comment)
	named := setOf(names)
	for _, name := range was.Admitted {
		if !named[name] && actual.admits[name] && name != owner {
			statements = append(statements, "REVOKE CONNECT ON "+object+" FROM "+pgtext.Identifier(name))
		}
	}
	return statements
}

func planConnectGrants(
	e entry, object string, actual actualDatabase, names []string, roles roleIndex, have catalog,
) (steps []step) {
	for _, name := range names {
		switch {
		case !roles.know(name, have):
			// This also keeps the name "public", which GRANT reads as everyone, out of the statement.
			steps = append(steps, step{entry: e, about: "users", refusal: fmt.Sprintf("role %q does not exist", name)})
		case !actual.admits[name] || name == actual.owner:
			// A former owner's rights have just gone to the new one.
			sql := "GRANT CONNECT ON " + object + " TO " + pgtext.Identifier(name)
			steps = append(steps, step{entry: e, about: "users", sql: sql})
		}
	}
	return steps
}

// openDatabases lists those that every role may enter. Templates are left out, and so is
// the administrator's database unless the spec puts it to some use.
func openDatabases(spec users.Spec, have catalog, administrators string) (names []string) {
	inUse := slices.ContainsFunc(spec.Databases, func(d users.Database) bool { return d.Name == administrators })
	for _, name := range slices.Sorted(maps.Keys(have.databases)) {
		actual := have.databases[name]
		if actual.open && actual.allowsConnections && !actual.template && (name != administrators || inUse) {
			names = append(names, name)
		}
	}
	return names
}
