package syncer

import (
	"fmt"
	"slices"

	"github.com/howdah-pg/howdah/pkg/users"
)

// Object names a role, a database, or something in a database.
type Object struct {
	Kind users.Kind `json:"kind"`
	// Database is set for a schema or an extension.
	Database string `json:"database,omitempty"`
	Name     string `json:"name"`
}

func (o Object) String() string {
	if o.Database != "" {
		return fmt.Sprintf("%s %q in database %q", o.Kind, o.Name, o.Database)
	}
	return fmt.Sprintf("%s %q", o.Kind, o.Name)
}

// identity tells an object from a later one of the same name.
type identity struct {
	OID uint32 `json:"oid"`
	// DatabaseOID is set for what is in a database, since each copies its template's OIDs.
	DatabaseOID uint32 `json:"databaseOID,omitempty"`
}

// pendingDrop is an object that is yet to be dropped, as Entry asked.
type pendingDrop struct {
	Entry  Object `json:"entry"`
	Object Object `json:"object"`
	identity
}

// request is an entry with ensure: absent.
type request struct {
	entry Object
	// objects are the entry's own, and the roles that go with it.
	objects []Object
}

func roleNamed(name string) Object     { return Object{Kind: users.KindRole, Name: name} }
func databaseNamed(name string) Object { return Object{Kind: users.KindDatabase, Name: name} }

func defaultRolesOf(prefix string) []Object {
	owner, writer, reader := users.DefaultRoles(prefix)
	return []Object{roleNamed(owner), roleNamed(writer), roleNamed(reader)}
}

func requestsOf(spec users.Spec) (requests []request) {
	for _, role := range spec.Roles {
		if role.Absent {
			entry := roleNamed(role.Name)
			requests = append(requests, request{entry, []Object{entry, roleNamed(users.Twin(role.Name))}})
		}
	}
	for _, database := range spec.Databases {
		inside := requestsInside(database)
		if !database.Absent {
			requests = append(requests, inside...)
			continue
		}
		entry := databaseNamed(database.Name)
		objects := []Object{entry}
		for _, s := range database.Scopes() {
			objects = append(objects, defaultRolesOf(s.Prefix)...)
		}
		requests = append(requests, request{entry, objects})
		// These have nothing to do. They stay in the ledger, so that they are not
		// taken for new ones if the database is declared present again.
		for _, r := range inside {
			requests = append(requests, request{entry: r.entry})
		}
	}
	return requests
}

func requestsInside(d users.Database) (requests []request) {
	for _, schema := range d.Schemas {
		if !schema.Absent {
			continue
		}
		entry := Object{users.KindSchema, d.Name, schema.Name}
		objects := []Object{entry}
		if schema.DefaultRoles {
			objects = append(objects, defaultRolesOf(users.SchemaPrefix(d.Name, schema.Name))...)
		}
		requests = append(requests, request{entry, objects})
	}
	for _, extension := range d.Extensions {
		if extension.Absent {
			entry := Object{users.KindExtension, d.Name, extension.Name}
			requests = append(requests, request{entry, []Object{entry}})
		}
	}
	return requests
}

// identify reports whether an object is known to exist, and which one it is.
func (have catalog) identify(object Object) (identity, bool) {
	switch object.Kind {
	case users.KindRole:
		role, exists := have.roles[object.Name]
		return identity{OID: role.oid}, exists
	case users.KindDatabase:
		database, exists := have.databases[object.Name]
		return identity{OID: database.oid}, exists
	}
	id, exists := have.inside[object]
	return id, exists
}

// enterDrops adds a pending drop for what each new entry finds, and forgets those whose object has gone.
func (l *ledger) enterDrops(last ledger, now observation, newEntriesAct bool) {
	seen := setOf(last.Absent)
	pending := map[Object][]pendingDrop{}
	for _, drop := range last.PendingDrops {
		pending[drop.Entry] = append(pending[drop.Entry], drop)
	}
	for _, r := range requestsOf(now.spec) {
		insideDeclaredDatabase := r.entry.Database != "" && len(r.objects) > 0
		unread := insideDeclaredDatabase && now.have.unread[r.entry.Database] != nil
		switch {
		case insideDeclaredDatabase && now.have.yetToMake(r.entry.Database):
			// The entry is for what the database will get from its template, such as the schema public.
			continue
		case seen[r.entry] && unread:
			l.PendingDrops = append(l.PendingDrops, pending[r.entry]...)
		case seen[r.entry]:
			found := r.find(now.have)
			gone := func(drop pendingDrop) bool { return !slices.Contains(found, drop) }
			l.PendingDrops = append(l.PendingDrops, slices.DeleteFunc(pending[r.entry], gone)...)
		case newEntriesAct && unread:
			continue
		case newEntriesAct:
			l.Requests++
			l.PendingDrops = append(l.PendingDrops, r.find(now.have)...)
		default:
			l.Requests++
		}
		l.Absent = append(l.Absent, r.entry)
	}
}

// find lists what a request would drop if it were new.
func (r request) find(have catalog) (found []pendingDrop) {
	for _, object := range r.objects {
		if id, exists := have.identify(object); exists {
			found = append(found, pendingDrop{r.entry, object, id})
		}
	}
	return found
}

// toDrop is the set of the objects that may be dropped.
func (l ledger) toDrop() map[Object]bool {
	set := map[Object]bool{}
	for _, drop := range l.PendingDrops {
		set[drop.Object] = true
	}
	return set
}

// spared lists what exists under the name of an entry that has acted.
func spared(spec users.Spec, have catalog) (objects []Object) {
	for _, r := range requestsOf(spec) {
		for _, found := range r.find(have) {
			if !have.toDrop[found.Object] {
				objects = append(objects, found.Object)
			}
		}
	}
	return objects
}
