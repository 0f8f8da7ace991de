package hba

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/pkg/users"
)

// WithGuests gives a state's users and databases, with each database's Guests: the declared
// users that a rule admits to it, naming both. The word "all" names nobody and no database.
func WithGuests(state desired.State) users.Spec {
	spec := state.Users
	spec.Databases = slices.Clone(spec.Databases)
	logins := loginsOf(spec)
	for _, line := range state.HBA {
		r, ok := parse(line, state.Version)
		if !ok || rejection.MatchString(r.tail) {
			continue
		}
		for _, l := range logins {
			if !l.Login || !r.names(l.Name) && !r.namesGroup(l.groups) {
				continue
			}
			for i := range spec.Databases {
				if database := &spec.Databases[i]; r.namesDatabase(database.Name, l) {
					database.Guests = append(database.Guests, l.Name)
				}
			}
		}
	}
	return spec
}

func (r rule) namesDatabase(database string, l login) bool {
	return slices.ContainsFunc(r.databases, func(t token) bool {
		switch {
		case t.pattern != nil:
			return t.pattern.MatchString(database)
		case t.is("sameuser"):
			return database == l.Name
		case t.is("samerole"):
			return l.groups[database]
		case t.is("all"), t.is("replication"):
			return false
		}
		return t.text == database
	})
}
