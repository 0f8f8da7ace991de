package users

import "slices"

// scope is what one set of default roles has rights in.
type scope struct {
	// prefix begins the roles' names. schema is empty for a whole database.
	prefix, schema string
	owner          string
	absent         bool
}

// scopes lists those of a database, its own first.
func (d Database) scopes() (all []scope) {
	if d.DefaultRoles {
		all = append(all, scope{prefix: d.Name, owner: d.Owner, absent: d.Absent})
	}
	for _, schema := range d.Schemas {
		if schema.DefaultRoles {
			all = append(all, scope{SchemaPrefix(d.Name, schema.Name), schema.Name, schema.Owner, d.Absent || schema.Absent})
		}
	}
	return all
}

// rights are those of the scope's roles, less what they inherit.
func (s scope) rights() []right {
	return slices.DeleteFunc(rights(s.prefix), func(r right) bool {
		return s.schema != "" && r.class == "DATABASE" && r.privilege != "CONNECT"
	})
}

// schemaOwners names the owner role of each schema that has default roles.
func (d Database) schemaOwners() (names []string) {
	for _, s := range d.scopes() {
		if owner, _, _ := DefaultRoles(s.prefix); s.schema != "" && !s.absent {
			names = append(names, owner)
		}
	}
	return names
}

// owner is empty if that is left to the database.
func (s Schema) owner(database string) string {
	if owner, _, _ := DefaultRoles(SchemaPrefix(database, s.Name)); s.Owner == "" && s.DefaultRoles {
		return owner
	}
	return s.Owner
}

// within leaves out the schemas that are not in the scope.
func (s scope) within(database Database) Database {
	if s.schema != "" {
		database.Schemas = slices.DeleteFunc(slices.Clone(database.Schemas), func(other Schema) bool { return other.Name != s.schema })
	}
	return database
}
