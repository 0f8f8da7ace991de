package syncer

import (
	"slices"

	"github.com/howdah-pg/howdah/pkg/users"
)

// scopeRights are those of a scope's roles, less what they inherit.
func scopeRights(s users.Scope) []right {
	return slices.DeleteFunc(rights(s.Prefix), func(r right) bool {
		return s.Schema != "" && r.class == "DATABASE" && r.privilege != "CONNECT"
	})
}

// schemaOwner is empty if that is left to the database.
func schemaOwner(database string, s users.Schema) string {
	if s.Owner == "" && s.DefaultRoles {
		owner, _, _ := users.DefaultRoles(users.SchemaPrefix(database, s.Name))
		return owner
	}
	return s.Owner
}

// withinScope leaves out the schemas that are not in the scope.
func withinScope(s users.Scope, database users.Database) users.Database {
	if s.Schema != "" {
		outside := func(other users.Schema) bool { return other.Name != s.Schema }
		database.Schemas = slices.DeleteFunc(slices.Clone(database.Schemas), outside)
	}
	return database
}
