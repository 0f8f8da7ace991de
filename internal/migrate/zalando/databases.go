package zalando

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/users"
)

const (
	mostDatabases = 500
	mostInside    = 1000
	// mostAdmissions keeps the lists of users small enough for one resource.
	mostAdmissions = 5000
)

// contrib are the extensions that come with PostgreSQL 15 to 18.
var contrib = strings.Fields(`amcheck autoinc bloom btree_gin btree_gist citext cube dblink dict_int dict_xsyn
	earthdistance file_fdw fuzzystrmatch hstore insert_username intagg intarray isn lo ltree moddatetime pageinspect
	pg_buffercache pg_freespacemap pg_prewarm pg_stat_statements pg_surgery pg_trgm pg_visibility pg_walinspect
	pgcrypto pgrowlocks pgstattuple plpgsql postgres_fdw refint seg sslinfo tablefunc tcn tsm_system_rows
	tsm_system_time unaccent uuid-ossp xml2`)

// defaultEntry makes an entry without a value, for one that the old operator assumes where there is none.
func defaultEntry(parent *value, key string) *value {
	return &value{remarks: parent.remarks, parent: parent, key: key, line: parent.line}
}

// prepared lists the prepared databases. An empty mapping asks for one named after the cluster.
func (c *converter) prepared() []*value {
	given := c.spec.get("preparedDatabases")
	if given.kind == mapping && len(given.children) == 0 {
		return []*value{defaultEntry(given, strings.ReplaceAll(c.oldName, "-", "_"))}
	}
	return given.entries()
}

func schemasOf(database *value) []*value {
	if schemas := database.get("schemas").entries(); len(schemas) > 0 {
		return schemas
	}
	return []*value{defaultEntry(database.get("schemas"), "data")}
}

func hasRoles(schema *value) bool {
	return !schema.get("defaultRoles").given() || schema.get("defaultRoles").on()
}

func rolesOf(prefix string) []string {
	owner, writer, reader := users.DefaultRoles(prefix)
	return []string{owner, writer, reader}
}

// preparedRoles is the set of the roles that prepared databases make.
func preparedRoles(databases []*value) map[string]bool {
	names := map[string]bool{}
	add := func(prefix string, level *value) {
		for _, role := range rolesOf(prefix) {
			names[role] = true
			if level.get("defaultUsers").on() {
				names[role+"_user"] = true
			}
		}
	}
	for _, database := range databases {
		add(database.key, database)
		for _, schema := range schemasOf(database) {
			if hasRoles(schema) {
				add(users.SchemaPrefix(database.key, schema.key), schema)
			}
		}
	}
	return names
}

func (c *converter) databases() {
	plain, prepared := c.spec.get("databases"), c.prepared()
	spec := &c.out.Spec
	if len(plain.children)+len(prepared) > mostDatabases {
		plain.refuse("must have at most %d entries, with preparedDatabases", mostDatabases)
		return
	}
	add := func(database v1.Database, origin *value) int {
		c.origins[fmt.Sprintf("spec.databases[%d]", len(spec.Databases))] = origin
		spec.Databases = append(spec.Databases, database)
		return len(spec.Databases) - 1
	}
	for _, entry := range prepared {
		add(c.prepare(entry), entry)
	}
	roles := preparedRoles(prepared)
	for _, user := range spec.Users {
		roles[user.Name] = true
	}
	for _, entry := range plain.entries() {
		owner := entry.word()
		if entry.key == "postgres" || entry.key == "template0" || entry.key == "template1" {
			entry.skip("this database is always there, and is the superuser's; " +
				"give an application a database of its own")
			continue
		}
		at := slices.IndexFunc(spec.Databases, func(d v1.Database) bool { return d.Name == entry.key })
		if at < 0 {
			at = add(v1.Database{Name: entry.key}, entry)
		}
		if roles[owner] || owner == desired.SuperuserName {
			spec.Databases[at].Owner = owner
		} else {
			entry.note("its owner is not a role of this manifest, and is not carried over; " +
				"add the role to spec.users, and name it as the owner")
		}
	}
	c.admitUsers()
}

// admitUsers keeps the manifest's users in the databases that Howdah will make, since
// the old operator left every database open to all.
func (c *converter) admitUsers() {
	spec := &c.out.Spec
	if len(spec.Databases) == 0 {
		return
	}
	origin := c.origins["spec.databases[0]"]
	if c.copiesRoles() {
		origin.note("databases that come with the data stay open to all; " +
			"any other admits only its owner, its default roles and its users")
		return
	}
	prepared := preparedRoles(c.prepared())
	var logins []string
	for _, user := range spec.Users {
		if user.HasSecret() && !user.Superuser && !prepared[user.Name] {
			logins = append(logins, user.Name)
		}
	}
	if len(logins)*len(spec.Databases) > mostAdmissions {
		origin.note("each database now admits only its owner and its default roles; " +
			"list any other role that uses one in its users")
		return
	}
	for i := range spec.Databases {
		if database := &spec.Databases[i]; database.Name != "postgres" {
			isOwner := func(name string) bool { return name == database.Owner }
			database.Users = slices.DeleteFunc(slices.Clone(logins), isOwner)
		}
	}
	origin.note("each database now admits only its owner, its default roles and its users, " +
		"where the manifest's users are listed; " +
		"take out those that do not need it, and add any other role that does")
}

func (c *converter) prepare(entry *value) v1.Database {
	database := v1.Database{Name: entry.key, DefaultRoles: entry.key != "postgres"}
	schemas, extensions := schemasOf(entry), entry.get("extensions").entries()
	if max(len(schemas), len(extensions)) > mostInside {
		entry.refuse("must have at most %d schemas, and as many extensions", mostInside)
		return database
	}
	var namespaces []string
	if given := entry.get("secretNamespace"); given.word() != "" && given.word() != c.out.Namespace {
		namespaces = []string{given.word()}
		given.note("that namespace must agree, with the annotation %s; "+
			"to keep the passwords, copy the old Secrets from there into the cluster's namespace",
			v1.AnnotationAcceptSecretsFrom)
	}
	addLogins := func(level *value, prefix string, path []string) {
		if !level.get("defaultUsers").on() {
			return
		}
		for _, role := range rolesOf(prefix) {
			searchPath := v1.ParameterValue(strings.Join(slices.Concat([]string{`"$user"`}, path), ", "))
			c.addUser(v1.User{
				Name:             role + "_user",
				MemberOf:         []string{role},
				Parameters:       v1.Parameters{"search_path": searchPath},
				SecretNamespaces: namespaces,
			}, level)
		}
	}
	var all []string
	for _, schema := range schemas {
		database.Schemas = append(database.Schemas, v1.Schema{Name: schema.key, DefaultRoles: hasRoles(schema)})
		all = append(all, pgtext.Identifier(schema.key))
		if hasRoles(schema) {
			addLogins(schema, users.SchemaPrefix(entry.key, schema.key), all[len(all)-1:])
		} else if schema.get("defaultUsers").on() {
			schema.get("defaultUsers").skip("it had no effect without defaultRoles; turn those on to get the users")
		}
	}
	if database.DefaultRoles {
		addLogins(entry, entry.key, all)
		entry.note("its default roles now also get their rights on objects that have no grants at all, "+
			"and %s_reader and %[1]s_writer in every schema", shown(entry.key))
	} else {
		entry.get("defaultUsers").skip("the database postgres has no default roles; use another")
		entry.note("the roles postgres_owner, postgres_writer and postgres_reader are not carried over, " +
			"since this database is the superuser's; use another")
	}
	for _, extension := range extensions {
		database.Extensions = append(database.Extensions, v1.Extension{Name: extension.key, Schema: extension.word()})
		if !slices.Contains(contrib, extension.key) {
			extension.note("the stock image lacks this extension, and the cluster is Stalled without it; " +
				"name an image that has it in spec.image, or take it out")
		}
	}
	return database
}

// locale gives each database what initdb would have given it.
func (c *converter) locale() {
	initdb, options := c.patroni.get("initdb"), map[string]*value{}
	if c.Move != MoveNothing {
		initdb.skip("nothing is needed, since the data brings its encoding and locale")
		return
	}
	for _, entry := range initdb.entries() {
		options[strings.ReplaceAll(entry.key, "_", "-")] = entry
	}
	// take removes an option, so that only those without a counterpart are left at the end.
	take := func(key string) string {
		entry := options[key]
		delete(options, key)
		if entry == nil {
			return ""
		}
		if len(entry.word()) > 63 {
			entry.refuse("must be at most 63 characters")
		}
		return entry.word()
	}
	encoding, locale := take("encoding"), take("locale")
	collate, ctype := options["lc-collate"], options["lc-ctype"]
	if collate != nil && ctype != nil && collate.word() == ctype.word() {
		locale = take("lc-collate")
		take("lc-ctype")
	}
	var icu string
	if provider := options["locale-provider"]; provider != nil && provider.word() == "icu" {
		take("locale-provider")
		icu = cmp.Or(take("icu-locale"), locale)
	}
	checksums := options["data-checksums"]
	if strings.EqualFold(take("data-checksums"), "false") {
		checksums.skip("nothing is needed, and checksums are always on")
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		options[key].skip("Howdah chooses initdb's options; " +
			"a database takes encoding, locale and icuLocale, and spec.hba the methods of authentication")
	}
	for i := range c.out.Spec.Databases {
		if database := &c.out.Spec.Databases[i]; database.Name != "postgres" {
			database.Encoding = encoding
			database.Locale = locale
			database.ICULocale = icu
		}
	}
	if locale+icu == "" {
		initdb.note("new databases sort text as C.UTF-8, where Spilo's use en_US.UTF-8; " +
			"for that order give each locale: en_US.UTF-8 before it is made")
	} else {
		initdb.note("its encoding and locale go to each of spec.databases, and the image must have that locale; " +
			"other databases get UTF8 and C.UTF-8")
	}
}
