package compile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/users"
)

var (
	plainName  = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
	labelValue = regexp.MustCompile(`^[A-Za-z0-9]([-_A-Za-z0-9]*[A-Za-z0-9])?$`)
	otherRunes = regexp.MustCompile(`[^a-z0-9]+`)
)

// SecretName is CLUSTER.USER. No cluster's name has a dot, so no two are the same.
func SecretName(cluster, user string) string {
	if plainName.MatchString(user) {
		return cluster + "." + user
	}
	return cluster + "." + disguise(user)
}

// UserLabel is the value of v1.LabelUser.
func UserLabel(user string) string {
	if labelValue.MatchString(user) {
		return user
	}
	return disguise(user)
}

// disguise spells any name in the letters that Kubernetes allows.
func disguise(user string) string {
	sum := sha256.Sum256([]byte(user))
	letters := otherRunes.ReplaceAllString(strings.ToLower(user), "-")
	return fmt.Sprintf("%s.%x", cmp.Or(strings.Trim(letters[:min(len(letters), 50)], "-"), "user"), sum[:5])
}

// Endpoint is where clients connect.
type Endpoint struct {
	// ReadHost leads to the standbys, and is empty if there are none.
	Host, ReadHost string
	// Pooler and ReadPooler lead to the same through PgBouncer, where there is one.
	Pooler, ReadPooler string
	Port               int
	// CA verifies the server, if it is known.
	CA string
	// Plain means that the server has no TLS.
	Plain bool
}

// SecretData gives the keys of a user's Secret. The keys type, provider and database
// make it a Service Binding.
func SecretData(p *v1.Postgresql, user v1.User, c Credentials, at Endpoint) map[string][]byte {
	home := homeOf(p, user)
	maintenance := cmp.Or(p.Spec.External, &v1.Server{}).WithDefaults().Database
	to := connection{
		login:    c.Login(user.Name),
		password: c.Password,
		port:     strconv.Itoa(at.Port),
		database: cmp.Or(home, maintenance),
		sslMode:  "require",
	}
	if at.Plain {
		to.sslMode = "disable"
	}
	values := map[string]string{
		"type":          "postgresql",
		"provider":      v1.ManagedBy,
		"host":          at.Host,
		"port":          to.port,
		"ca.crt":        at.CA,
		"username":      to.login,
		PasswordKey:     c.Password,
		otherKey:        c.Other,
		"dbname":        home,
		"database":      to.database,
		"uri":           to.uri(at.Host),
		"read-only-uri": to.readOnlyURI(at),
		"jdbc-url":      to.jdbcURL(at.Host),
		"dsn":           to.dsn(at.Host),
	}
	if at.Pooler != "" {
		values["pooler-host"] = at.Pooler
		values["pooler-uri"] = to.uri(at.Pooler)
		values["pooler-jdbc-url"] = to.jdbcURL(at.Pooler)
	}
	if at.ReadPooler != "" {
		values["pooler-read-only-uri"] = to.uri(at.ReadPooler)
	}
	data := map[string][]byte{}
	for key, value := range values {
		if value != "" {
			data[key] = []byte(value)
		}
	}
	return data
}

// connection is all that a client needs but the host.
type connection struct {
	login, password, port, database, sslMode string
}

// uri has only connect_timeout against a dead host. The other such options are libpq's
// alone, and other drivers refuse them.
func (c connection) uri(host string) string {
	return fmt.Sprintf("postgresql://%s:%s@%s/%s?sslmode=%s&connect_timeout=5",
		escape(c.login), escape(c.password), net.JoinHostPort(host, c.port), escape(c.database), c.sslMode)
}

// readOnlyURI leads to the standbys. Where there are none, it gives a read-only session on the primary.
func (c connection) readOnlyURI(at Endpoint) string {
	if at.ReadHost != "" {
		return c.uri(at.ReadHost)
	}
	return c.uri(at.Host) + "&options=" + escape("-c default_transaction_read_only=on")
}

func (c connection) jdbcURL(host string) string {
	return fmt.Sprintf("jdbc:postgresql://%s/%s?user=%s&password=%s&sslmode=%s&connectTimeout=5",
		net.JoinHostPort(host, c.port), escape(c.database), escape(c.login), escape(c.password), c.sslMode)
}

func (c connection) dsn(host string) string {
	return pgtext.Conninfo(map[string]string{
		"host":            host,
		"port":            c.port,
		"dbname":          c.database,
		"user":            c.login,
		"password":        c.password,
		"sslmode":         c.sslMode,
		"connect_timeout": "5",
	})
}

// Shown is a Secret's data less what only the operator needs.
func Shown(data map[string][]byte) map[string][]byte {
	shown := maps.Clone(data)
	delete(shown, otherKey)
	return shown
}

// homeOf gives the first database that a user owns, or else the first whose
// default roles it has joined, or else the first that lists it.
func homeOf(p *v1.Postgresql, user v1.User) string {
	var joined, listed string
	for _, database := range p.Spec.Databases {
		if database.Ensure == v1.EnsureAbsent {
			continue
		}
		if database.Owner == user.Name {
			return database.Name
		}
		if joined == "" && hasJoined(user, database) {
			joined = database.Name
		}
		if listed == "" && slices.Contains(database.Users, user.Name) {
			listed = database.Name
		}
	}
	return cmp.Or(joined, listed)
}

// hasJoined reports whether a user is a member of a default role of a database, or of one of its schemas.
func hasJoined(user v1.User, database v1.Database) bool {
	var prefixes []string
	if database.DefaultRoles {
		prefixes = append(prefixes, database.Name)
	}
	for _, schema := range database.Schemas {
		if schema.DefaultRoles {
			prefixes = append(prefixes, users.SchemaPrefix(database.Name, schema.Name))
		}
	}
	for _, prefix := range prefixes {
		owner, writer, reader := users.DefaultRoles(prefix)
		isDefaultRole := func(group string) bool { return group == owner || group == writer || group == reader }
		if slices.ContainsFunc(user.MemberOf, isDefaultRole) {
			return true
		}
	}
	return false
}

// escape leaves nothing that two parsers could read differently.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
