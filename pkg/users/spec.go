// Package users declares a server's roles and databases. It links no database driver,
// so that the API types can use it. Package syncer brings a server to what is declared.
package users

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
)

// Spec declares roles and databases. What it has never named is left alone.
type Spec struct {
	Roles     []Role     `json:"roles,omitempty"`
	Databases []Database `json:"databases,omitempty"`
}

// Role declares one role.
type Role struct {
	Name   string `json:"name"`
	Absent bool   `json:"absent,omitempty"`
	Attributes
	MemberOf   []string          `json:"memberOf,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	// Verifier and TwinVerifier are the SCRAM-SHA-256 verifiers of the role and
	// of its Twin. If both are empty, both passwords stay as they are. Otherwise
	// the login whose verifier is empty has no password.
	Verifier     string `json:"verifier,omitempty"`
	TwinVerifier string `json:"twinVerifier,omitempty"`
}

// Attributes are those of CREATE ROLE, whose defaults are the zero value.
type Attributes struct {
	Login           bool      `json:"login,omitempty"`
	Superuser       bool      `json:"superuser,omitempty"`
	CreateDatabase  bool      `json:"createDatabase,omitempty"`
	CreateRole      bool      `json:"createRole,omitempty"`
	NoInherit       bool      `json:"noInherit,omitempty"`
	Replication     bool      `json:"replication,omitempty"`
	BypassRLS       bool      `json:"bypassRLS,omitempty"`
	ConnectionLimit *int32    `json:"connectionLimit,omitempty"`
	ValidUntil      time.Time `json:"validUntil,omitzero"`
}

// Database declares one database.
type Database struct {
	Name   string `json:"name"`
	Absent bool   `json:"absent,omitempty"`
	Owner  string `json:"owner,omitempty"`
	Locale
	Parameters map[string]string `json:"parameters,omitempty"`
	Schemas    []Schema          `json:"schemas,omitempty"`
	Extensions []Extension       `json:"extensions,omitempty"`
	// DefaultRoles asks for the roles that the function DefaultRoles names.
	DefaultRoles bool `json:"defaultRoles,omitempty"`
	// Users are roles that may connect.
	Users []string `json:"users,omitempty"`
	// Guests are roles that other settings name for this database. They may connect if
	// Howdah made it. The caller of Sync works them out, so they are never stored.
	Guests []string `json:"-"`
}

// Locale holds what is fixed when a database is made. Empty means the server's own.
type Locale struct {
	Encoding string `json:"encoding,omitempty"`
	Libc     string `json:"libcLocale,omitempty"`
	ICU      string `json:"icuLocale,omitempty"`
}

// Schema declares one schema. Without an Owner it is made for the database's.
type Schema struct {
	Name   string `json:"name"`
	Absent bool   `json:"absent,omitempty"`
	Owner  string `json:"owner,omitempty"`
	// DefaultRoles asks for the same for this schema alone, named after its SchemaPrefix.
	DefaultRoles bool `json:"defaultRoles,omitempty"`
}

// Extension declares one extension.
type Extension struct {
	Name    string `json:"name"`
	Absent  bool   `json:"absent,omitempty"`
	Schema  string `json:"schema,omitempty"`
	Version string `json:"version,omitempty"`
}

// DefaultRoles names the default roles of a database, given its name, or of a schema,
// given its SchemaPrefix. Each is a member of the next.
func DefaultRoles(prefix string) (owner, writer, reader string) {
	return prefix + "_owner", prefix + "_writer", prefix + "_reader"
}

// SchemaPrefix is what the names of a schema's default roles begin with.
func SchemaPrefix(database, schema string) string { return database + "_" + schema }

// OwnPrefix begins the names of the roles that Howdah makes for itself.
const OwnPrefix = "howdah_"

// Twin names a role's second login, whose sessions act as the role. PostgreSQL
// keeps one password for each role, so two that overlap need two roles.
func Twin(role string) string {
	const prefix, longest = OwnPrefix + "twin_", 63
	if len(prefix+role) < longest-2 {
		return prefix + role
	}
	// These names are longer than any of the others.
	sum := sha256.Sum256([]byte(role))
	head := strings.ToValidUTF8(role[:32], "")
	return (prefix + head + "_" + fmt.Sprintf("%x", sum))[:longest]
}

// Failure is an entry that could not be brought about. It stops no other.
type Failure struct {
	Kind    Kind   `json:"kind"`
	Name    string `json:"name"`
	Message string `json:"message"`
}

// MaxFailures keeps a list of failures small enough for one Kubernetes object.
const MaxFailures = 500

// Kind is a kind of object.
type Kind string

// The kinds. A Failure is that of a role or of a database.
const (
	KindRole      Kind = "role"
	KindDatabase  Kind = "database"
	KindSchema    Kind = "schema"
	KindExtension Kind = "extension"
)
