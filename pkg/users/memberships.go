package users

import "slices"

// Memberships gives, for each role that a spec declares or implies, the roles of which
// the spec makes it a direct member.
func (s Spec) Memberships() map[string][]string {
	memberOf := map[string][]string{}
	for _, database := range s.Databases {
		for _, role := range database.ImpliedRoles() {
			if !role.Absent {
				memberOf[role.Name] = role.MemberOf
			}
		}
	}
	ownerRoles := s.OwnerRoles()
	for _, role := range s.Roles {
		if role.Absent {
			continue
		}
		memberOf[role.Name] = slices.Concat(role.MemberOf, ownerRoles[role.Name])
		if role.TwinVerifier != "" {
			memberOf[Twin(role.Name)] = []string{role.Name}
		}
	}
	return memberOf
}

// OwnerRoles gives, for each declared owner of a database or a schema, the default
// roles that it is a member of for that reason.
func (s Spec) OwnerRoles() map[string][]string {
	groups := map[string][]string{}
	for _, database := range s.Databases {
		for _, scope := range database.Scopes() {
			if !scope.Absent {
				groups[scope.Owner] = append(groups[scope.Owner], scope.OwnerRole())
			}
		}
	}
	return groups
}

// ImpliedRoles spells out the default roles of a database and of its schemas.
func (d Database) ImpliedRoles() (roles []Role) {
	for _, scope := range d.Scopes() {
		owner, writer, reader := DefaultRoles(scope.Prefix)
		ownersGroups := []string{writer}
		if scope.Schema == "" {
			ownersGroups = append(ownersGroups, d.schemaOwnerRoles()...)
		}
		roles = append(roles,
			Role{Name: reader, Absent: scope.Absent},
			Role{Name: writer, Absent: scope.Absent, MemberOf: []string{reader}},
			Role{Name: owner, Absent: scope.Absent, MemberOf: ownersGroups},
		)
	}
	return roles
}

// schemaOwnerRoles names the owner role of each schema that has default roles.
func (d Database) schemaOwnerRoles() (names []string) {
	for _, scope := range d.Scopes() {
		if scope.Schema != "" && !scope.Absent {
			names = append(names, scope.OwnerRole())
		}
	}
	return names
}
