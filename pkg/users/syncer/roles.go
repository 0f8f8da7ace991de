package syncer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// wantedRole is one role in PostgreSQL: a declared one, a twin or a default role.
type wantedRole struct {
	entry
	users.Role
	// setPassword is false if the password is to stay as it is.
	setPassword bool
}

// actualRole is a role that exists.
type actualRole struct {
	oid uint32
	users.Attributes
	commentAndSettings
	// verifier is nil if it cannot be read.
	verifier *string
	// memberOf says of each membership whether it is inherited.
	memberOf map[string]bool
}

// wantedRoles spells out the roles that a spec implies.
func wantedRoles(spec users.Spec, have catalog) (roles []wantedRole) {
	for _, database := range spec.Databases {
		for _, role := range database.ImpliedRoles() {
			roles = append(roles, wantedRole{entry: entry{users.KindDatabase, database.Name}, Role: role})
		}
	}
	ownerRoles := spec.OwnerRoles()
	for _, role := range spec.Roles {
		role.MemberOf = slices.Concat(role.MemberOf, ownerRoles[role.Name], lastingOwnerships(role.Name, spec, have))
		wanted := wantedRole{
			entry:       entry{users.KindRole, role.Name},
			Role:        role,
			setPassword: role.Verifier != "" || role.TwinVerifier != "",
		}
		roles = append(roles, wanted)
		_, twinExists := have.roles[users.Twin(role.Name)]
		if twinExists || role.TwinVerifier != "" {
			roles = append(roles, twinOf(wanted, have))
		}
	}
	return slices.DeleteFunc(roles, func(role wantedRole) bool {
		return role.Absent && !have.toDrop[roleNamed(role.Name)]
	})
}

// twinOf gives a role's second login. It can log in only while it has a password.
func twinOf(role wantedRole, have catalog) wantedRole {
	twin := users.Role{
		Name:       users.Twin(role.Name),
		Absent:     role.Absent,
		Attributes: role.Attributes,
		MemberOf:   []string{role.Name},
		Parameters: twinParameters(role.Role, have.roles[role.Name]),
		Verifier:   role.TwinVerifier,
	}
	keepsLogin := !role.setPassword && have.roles[twin.Name].Login
	twin.Login = role.Login && (role.TwinVerifier != "" || keepsLogin)
	twin.NoInherit = false
	return wantedRole{entry: role.entry, Role: twin, setPassword: role.setPassword}
}

// lastingOwnerships keeps an owner in NAME_owner while its database is there,
// though that is no longer declared or cannot be dropped yet.
func lastingOwnerships(role string, spec users.Spec, have catalog) (groups []string) {
	_, was := splitComment(have.roles[role].comment)
	if len(was.MemberOf) == 0 {
		return nil
	}
	for name, actual := range have.databases {
		if actual.owner != role {
			continue
		}
		group, _, _ := users.DefaultRoles(name)
		_, member := have.roles[role].memberOf[group]
		goesNow := have.toDrop[databaseNamed(name)] && len(actual.clients) == 0
		declared := slices.ContainsFunc(spec.Databases, func(d users.Database) bool {
			return d.Name == name && (!d.Absent || goesNow)
		})
		if member && !declared && slices.Contains(was.MemberOf, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

// twinParameters include those made by hand, since PostgreSQL applies a role's
// settings only to sessions that log in under its name.
func twinParameters(role users.Role, have actualRole) map[string]string {
	parameters := map[string]string{"role": role.Name}
	_, was := splitComment(have.comment)
	for name, value := range have.settings {
		if !slices.Contains(was.Parameters, name) {
			parameters[name] = value
		}
	}
	maps.Copy(parameters, role.Parameters)
	return parameters
}

// planRoles makes every role before it grants any to another.
func planRoles(roles []wantedRole, have catalog, managesSelf bool) (steps []step) {
	var later []step
	for _, role := range roles {
		actual, exists := have.roles[role.Name]
		object := "ROLE " + pgtext.Identifier(role.Name)
		s := step{entry: role.entry, vital: !exists}
		if role.setPassword {
			s.login, s.verifier = role.Name, role.Verifier
		}
		switch options := roleOptions(role, actual, exists); {
		case role.Name == have.self && (!managesSelf || !role.Superuser):
			s.vital, s.refusal = true, "it is the administrator, which is left as it is"
		case role.Absent:
			continue
		case role.Verifier != "" && !pgtext.IsVerifier(role.Verifier):
			// PostgreSQL would take it for a clear password, and might log it.
			s.vital, s.refusal = true, "the password is not a SCRAM-SHA-256 verifier"
		case !exists:
			s.sql = "CREATE " + object + options
		case options != "":
			s.sql = "ALTER " + object + options
		}
		if s.sql+s.refusal != "" {
			steps = append(steps, s)
		}
		later = append(later, planMemberships(role, actual, have.version)...)
		later = append(later, planSettings(role.entry, object, actual.commentAndSettings, role.Parameters)...)
	}
	return append(steps, later...)
}

// roleOptions spells what differs, since an administrator that is no superuser
// may not even name some attributes.
func roleOptions(want wantedRole, have actualRole, exists bool) string {
	var options strings.Builder
	attribute := func(keyword string, want, have bool) {
		if want && !have {
			options.WriteString(" " + keyword)
		} else if have && !want {
			options.WriteString(" NO" + keyword)
		}
	}
	attribute("LOGIN", want.Login, have.Login)
	attribute("SUPERUSER", want.Superuser, have.Superuser)
	attribute("INHERIT", !want.NoInherit, !have.NoInherit)
	// A superuser has these powers whatever the attributes say.
	attribute("CREATEDB", want.CreateDatabase || want.Superuser && have.CreateDatabase, have.CreateDatabase)
	attribute("CREATEROLE", want.CreateRole || want.Superuser && have.CreateRole, have.CreateRole)
	attribute("REPLICATION", want.Replication || want.Superuser && have.Replication, have.Replication)
	attribute("BYPASSRLS", want.BypassRLS || want.Superuser && have.BypassRLS, have.BypassRLS)
	if limit := connectionLimit(want.Attributes); limit != connectionLimit(have.Attributes) {
		fmt.Fprintf(&options, " CONNECTION LIMIT %d", limit)
	}
	switch {
	case want.ValidUntil.Unix() == have.ValidUntil.Unix():
	case want.ValidUntil.IsZero():
		options.WriteString(" VALID UNTIL 'infinity'")
	default:
		options.WriteString(" VALID UNTIL " + pgtext.Literal(want.ValidUntil.UTC().Format(time.RFC3339)))
	}
	switch {
	case !want.setPassword, have.verifier != nil && *have.verifier == want.Verifier:
	case want.Verifier != "":
		options.WriteString(" PASSWORD " + pgtext.Literal(want.Verifier))
	case exists:
		options.WriteString(" PASSWORD NULL")
	}
	return options.String()
}

func connectionLimit(a users.Attributes) int32 { return *cmp.Or(a.ConnectionLimit, new(int32(-1))) }

// grantOptionsSince is the version from which each grant has its own INHERIT and SET.
const grantOptionsSince = 160000

func planMemberships(role wantedRole, have actualRole, version int) []step {
	name := pgtext.Identifier(role.Name)
	declared := declaration{memberOf: role.MemberOf, parameters: role.Parameters}
	_, was := splitComment(have.comment)
	for _, group := range was.MemberOf {
		if _, member := have.memberOf[group]; member && !slices.Contains(role.MemberOf, group) {
			declared.revocations = append(declared.revocations, "REVOKE "+pgtext.Identifier(group)+" FROM "+name)
		}
	}
	steps := planNote(role.entry, "ROLE "+name, have.commentAndSettings, declared)
	for _, group := range role.MemberOf {
		s := step{entry: role.entry, sql: "GRANT " + pgtext.Identifier(group) + " TO " + name}
		inherited, member := have.memberOf[group]
		if version >= grantOptionsSince {
			s.sql += fmt.Sprintf(" WITH INHERIT %t, SET true", !role.NoInherit)
			member = member && inherited != role.NoInherit
		}
		if !member {
			steps = append(steps, s)
		}
	}
	return steps
}

// planAdministratorMemberships makes an administrator that is no superuser a member of the roles
// for which it makes or grants things.
func planAdministratorMemberships(spec users.Spec, roles []wantedRole, have catalog) (steps []step) {
	if have.roles[have.self].Superuser {
		return nil
	}
	joined := map[string]bool{"": true, have.self: true}
	for group, inherited := range have.roles[have.self].memberOf {
		joined[group] = inherited || have.version < grantOptionsSince
	}
	for _, database := range spec.Databases {
		if database.Absent {
			continue
		}
		for _, owner := range owners(database, roles) {
			if joined[owner] {
				continue
			}
			sql := "GRANT " + pgtext.Identifier(owner) + " TO CURRENT_USER"
			if have.version >= grantOptionsSince {
				sql += " WITH INHERIT true, SET true"
			}
			steps = append(steps, step{entry: entry{users.KindDatabase, database.Name}, sql: sql})
			joined[owner] = true
		}
	}
	return steps
}

// owners lists the roles that are expected to own things in a database.
func owners(database users.Database, roles []wantedRole) []string {
	names := []string{databaseOwner(database)}
	for _, schema := range database.Schemas {
		if !schema.Absent {
			names = append(names, schema.Owner)
		}
	}
	for _, s := range database.Scopes() {
		if s.Absent {
			continue
		}
		group := s.OwnerRole()
		names = append(names, group)
		for _, role := range roles {
			if !role.Absent && slices.Contains(role.MemberOf, group) {
				names = append(names, role.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// planRoleDrops drops an entry's roles together or not at all, so that a user
// that cannot be dropped keeps its twin. It never drops what they own.
func planRoleDrops(roles []wantedRole, have catalog) (steps []step) {
	for _, role := range roles {
		if _, exists := have.roles[role.Name]; !exists || !role.Absent {
			continue
		}
		if last := len(steps) - 1; last >= 0 && steps[last].entry == role.entry {
			steps[last].sql += ", " + pgtext.Identifier(role.Name)
		} else {
			steps = append(steps, step{entry: role.entry, sql: "DROP ROLE " + pgtext.Identifier(role.Name)})
		}
		if database := role.name; role.kind == users.KindDatabase && have.stillAdmits(database, role.Name) {
			// A schema's reader may connect to the database, which outlasts it.
			revoke := "REVOKE CONNECT ON DATABASE " + pgtext.Identifier(database) +
				" FROM " + pgtext.Identifier(role.Name)
			steps[len(steps)-1].sql = revoke + "; " + steps[len(steps)-1].sql
		}
	}
	return steps
}

// stillAdmits reports whether a database that is not to be dropped has granted CONNECT to a role.
func (have catalog) stillAdmits(database, role string) bool {
	return have.databases[database].admits[role] && !have.toDrop[databaseNamed(database)]
}
