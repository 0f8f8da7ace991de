package users

// Scope is what one set of default roles has rights in: a database, or one of its schemas.
type Scope struct {
	// Prefix begins the roles' names. Schema is empty for a whole database.
	Prefix, Schema string
	// Owner is the role that is declared to own it, if any.
	Owner  string
	Absent bool
}

// Scopes lists those of a database, its own first.
func (d Database) Scopes() (all []Scope) {
	if d.DefaultRoles {
		all = append(all, Scope{Prefix: d.Name, Owner: d.Owner, Absent: d.Absent})
	}
	for _, schema := range d.Schemas {
		if !schema.DefaultRoles {
			continue
		}
		all = append(all, Scope{
			Prefix: SchemaPrefix(d.Name, schema.Name),
			Schema: schema.Name,
			Owner:  schema.Owner,
			Absent: d.Absent || schema.Absent,
		})
	}
	return all
}

// OwnerRole names the scope's default role that may create objects in it.
func (s Scope) OwnerRole() string {
	owner, _, _ := DefaultRoles(s.Prefix)
	return owner
}

// ReaderRole names the scope's default role that may only read.
func (s Scope) ReaderRole() string {
	_, _, reader := DefaultRoles(s.Prefix)
	return reader
}
