package syncer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

// actualDatabase is a database that exists.
type actualDatabase struct {
	oid   uint32
	owner string
	users.Locale
	commentAndSettings
	// clients are the roles that have sessions in it.
	clients                     []string
	template, allowsConnections bool
	connectionLimit             int32
	// open means that PUBLIC may connect, and admits has the roles that may by name.
	open   bool
	admits map[string]bool
}

// databaseOwner is empty if that is left to the server.
func databaseOwner(d users.Database) string {
	if d.Owner == "" && d.DefaultRoles {
		owner, _, _ := users.DefaultRoles(d.Name)
		return owner
	}
	return d.Owner
}

func planDatabases(spec users.Spec, roles []wantedRole, have catalog) (steps []step) {
	index := newRoleIndex(spec, roles)
	for _, database := range spec.Databases {
		if !database.Absent {
			steps = append(steps, planDatabase(database, index, have)...)
		} else if have.toDrop[databaseNamed(database.Name)] {
			steps = append(steps, planDatabaseDrop(database.Name, have.databases[database.Name]))
		}
	}
	return steps
}

func planDatabaseDrop(name string, actual actualDatabase) step {
	s := step{entry: entry{users.KindDatabase, name}, vital: true}
	if len(actual.clients) > 0 {
		// PostgreSQL would wait five seconds to say the same.
		s.refusal = fmt.Sprintf("it cannot be dropped while it has sessions, of %q", actual.clients)
		return s
	}
	// The steps before this one can take long, and the name may be another database's by then.
	s.unless = fmt.Sprintf("SELECT NOT EXISTS (SELECT FROM pg_database WHERE oid = '%d' AND datname = %s)",
		actual.oid, pgtext.Literal(name))
	s.sql = "DROP DATABASE " + pgtext.Identifier(name)
	return s
}

func planDatabase(database users.Database, roles roleIndex, have catalog) (steps []step) {
	actual, exists := have.databases[database.Name]
	e, object := entry{users.KindDatabase, database.Name}, "DATABASE "+pgtext.Identifier(database.Name)
	owner := cmp.Or(databaseOwner(database), actual.owner, have.self)
	if !exists {
		steps = append(steps, step{entry: e, vital: true, sql: "CREATE " + object + creationOptions(database)})
	}
	if have.yetToMake(database.Name) {
		steps = append(steps, planOpening(e, object))
	}
	if exists && owner != actual.owner {
		sql := "ALTER " + object + " OWNER TO " + pgtext.Identifier(owner)
		sql += regrantCreate(database, object, actual.owner)
		steps = append(steps, step{entry: e, sql: sql})
	}
	if exists {
		steps = append(steps, checkLocale(e, database.Locale, actual.Locale, have.encodings)...)
	}
	declared := declaration{parameters: database.Parameters}
	declared.made = !exists || actual.madeByHowdah() || have.made[database.Name] == actual.oid
	declared.admitted = admitted(database, owner, declared.made, roles, have)
	declared.revocations = connectRevocations(object, owner, actual, declared.admitted)
	steps = append(steps, planNote(e, object, actual.commentAndSettings, declared)...)
	steps = append(steps, planConnectGrants(e, object, actual, declared.admitted, roles, have)...)
	ownerIsLockedOut := exists && owner == actual.owner && !actual.open && !actual.admits[owner]
	if ownerIsLockedOut && databaseOwner(database) != "" {
		steps = append(steps, step{entry: e, sql: "GRANT CONNECT ON " + object + " TO " + pgtext.Identifier(owner)})
	}
	return append(steps, planSettings(e, object, actual.commentAndSettings, database.Parameters)...)
}

// regrantCreate gives the grant that must follow a change of owner. An owner's rights go to the new
// one, and a default role that loses them in that way would seem to have had them revoked.
func regrantCreate(d users.Database, object, formerOwner string) string {
	for _, s := range d.Scopes() {
		if s.OwnerRole() == formerOwner && !s.Absent {
			return "; GRANT CREATE ON " + object + " TO " + pgtext.Identifier(formerOwner)
		}
	}
	return ""
}

func creationOptions(database users.Database) (options string) {
	options = fmt.Sprintf(" ALLOW_CONNECTIONS false CONNECTION LIMIT %d", unfinishedLimit)
	if owner := databaseOwner(database); owner != "" {
		options += " OWNER " + pgtext.Identifier(owner)
	}
	if database.Locale != (users.Locale{}) {
		options += " TEMPLATE template0"
	}
	if database.Encoding != "" {
		options += " ENCODING " + pgtext.Literal(database.Encoding)
	}
	if database.Libc != "" {
		options += " LC_COLLATE " + pgtext.Literal(database.Libc) + " LC_CTYPE " + pgtext.Literal(database.Libc)
	}
	if database.ICU != "" {
		options += " LOCALE_PROVIDER icu ICU_LOCALE " + pgtext.Literal(database.ICU)
	}
	return options
}

var punctuation = strings.NewReplacer("-", "", "_", "", "POSIX", "C")

func checkLocale(e entry, want, have users.Locale, encodings map[string]string) (steps []step) {
	if canonical := encodings[want.Encoding]; canonical != "" {
		want.Encoding = canonical
	}
	check := func(field, want, have string) {
		same := strings.EqualFold(punctuation.Replace(want), punctuation.Replace(have))
		if want != "" && !same {
			refusal := fmt.Sprintf("it is %q, and cannot be changed once the database exists", have)
			steps = append(steps, step{entry: e, about: field, refusal: refusal})
		}
	}
	check("encoding", want.Encoding, have.Encoding)
	check("locale", want.Libc, have.Libc)
	check("icuLocale", want.ICU, have.ICU)
	return steps
}
