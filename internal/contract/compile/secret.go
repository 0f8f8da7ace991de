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
	login, port, mode := c.Login(user.Name), strconv.Itoa(at.Port), "require"
	if at.Plain {
		mode = "disable"
	}
	home := homeOf(p, user)
	database := cmp.Or(home, cmp.Or(p.Spec.External, &v1.Server{}).WithDefaults().Database)
	// Other options against a dead host are libpq's alone, and break other drivers.
	uri := func(host string) string {
		return fmt.Sprintf("postgresql://%s:%s@%s/%s?sslmode=%s&connect_timeout=5", escape(login), escape(c.Password), net.JoinHostPort(host, port), escape(database), mode)
	}
	readOnly := uri(at.ReadHost)
	if at.ReadHost == "" {
		readOnly = uri(at.Host) + "&options=" + escape("-c default_transaction_read_only=on")
	}
	jdbc := func(host string) string {
		return fmt.Sprintf("jdbc:postgresql://%s/%s?user=%s&password=%s&sslmode=%s&connectTimeout=5",
			net.JoinHostPort(host, port), escape(database), escape(login), escape(c.Password), mode)
	}
	data := map[string][]byte{}
	if at.Pooler != "" {
		data["pooler-host"], data["pooler-uri"], data["pooler-jdbc-url"] = []byte(at.Pooler), []byte(uri(at.Pooler)), []byte(jdbc(at.Pooler))
	}
	if at.ReadPooler != "" {
		data["pooler-read-only-uri"] = []byte(uri(at.ReadPooler))
	}
	for key, value := range map[string]string{
		"type": "postgresql", "provider": v1.ManagedBy, "host": at.Host, "port": port, "ca.crt": at.CA,
		"username": login, PasswordKey: c.Password, otherKey: c.Other, "dbname": home, "database": database,
		"uri": uri(at.Host), "read-only-uri": readOnly, "jdbc-url": jdbc(at.Host),
		"dsn": pgtext.Conninfo(map[string]string{
			"host": at.Host, "port": port, "dbname": database, "user": login, "password": c.Password, "sslmode": mode, "connect_timeout": "5",
		}),
	} {
		if value != "" {
			data[key] = []byte(value)
		}
	}
	return data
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
		member := func(prefix string) bool {
			owner, writer, reader := users.DefaultRoles(prefix)
			return slices.ContainsFunc(user.MemberOf, func(group string) bool { return group == owner || group == writer || group == reader })
		}
		inSchema := func(s v1.Schema) bool { return s.DefaultRoles && member(users.SchemaPrefix(database.Name, s.Name)) }
		if joined == "" && (database.DefaultRoles && member(database.Name) || slices.ContainsFunc(database.Schemas, inSchema)) {
			joined = database.Name
		}
		if listed == "" && slices.Contains(database.Users, user.Name) {
			listed = database.Name
		}
	}
	return cmp.Or(joined, listed)
}

// escape leaves nothing that two parsers could read differently.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
