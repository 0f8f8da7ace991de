package compile

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/utils/lru"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/users"
)

// declared gives the users, after the superuser if the server is Howdah's own.
func declared(p *v1.Postgresql) []v1.User {
	if p.Spec.External != nil {
		return p.Spec.Users
	}
	superuser := v1.User{Name: desired.SuperuserName, Superuser: true, PasswordSecret: p.Spec.Superuser.PasswordSecret}
	return append([]v1.User{superuser}, p.Spec.Users...)
}

// Logins lists the users that get a Secret.
func Logins(p *v1.Postgresql) (logins []v1.User) {
	for _, user := range declared(p) {
		if user.HasSecret() {
			logins = append(logins, user)
		}
	}
	return logins
}

// Users gives the roles and databases of a valid resource. A user without
// credentials keeps the passwords that it has.
func Users(p *v1.Postgresql, keys Keys, credentials map[string]Credentials) (spec users.Spec, err error) {
	for _, user := range declared(p) {
		role := roleOf(user)
		if err := setVerifiers(&role, credentials[user.Name], keys.Salt); err != nil {
			return spec, fmt.Errorf("the password of %q: %w", user.Name, err)
		}
		spec.Roles = append(spec.Roles, role)
	}
	for _, database := range p.Spec.Databases {
		spec.Databases = append(spec.Databases, databaseOf(database))
	}
	return spec, nil
}

func roleOf(user v1.User) users.Role {
	role := users.Role{
		Name:       user.Name,
		Absent:     user.Ensure == v1.EnsureAbsent,
		MemberOf:   user.MemberOf,
		Parameters: lowered(user.Parameters),
		Attributes: users.Attributes{
			Login:           user.HasSecret(),
			NoInherit:       user.Inherit != nil && !*user.Inherit,
			ConnectionLimit: user.ConnectionLimit,
			Superuser:       user.Superuser,
			CreateDatabase:  user.CreateDatabase,
			CreateRole:      user.CreateRole,
			Replication:     user.Replication,
			BypassRLS:       user.BypassRLS,
		},
	}
	if user.ValidUntil != nil {
		role.ValidUntil = user.ValidUntil.UTC()
	}
	return role
}

func setVerifiers(role *users.Role, c Credentials, salt string) (err error) {
	own, twin := c.Passwords()
	role.Verifier, err = verifier(own, salt+role.Name)
	if err != nil {
		return err
	}
	role.TwinVerifier, err = verifier(twin, salt+users.Twin(role.Name))
	return err
}

func databaseOf(given v1.Database) users.Database {
	database := users.Database{
		Name:         given.Name,
		Absent:       given.Ensure == v1.EnsureAbsent,
		Owner:        given.Owner,
		Parameters:   lowered(given.Parameters),
		Locale:       users.Locale{Encoding: given.Encoding, Libc: given.Locale, ICU: given.ICULocale},
		DefaultRoles: given.DefaultRoles,
		Users:        given.Users,
	}
	for _, schema := range given.Schemas {
		database.Schemas = append(database.Schemas, users.Schema{
			Name:         schema.Name,
			Absent:       schema.Ensure == v1.EnsureAbsent,
			Owner:        schema.Owner,
			DefaultRoles: schema.DefaultRoles,
		})
	}
	for _, extension := range given.Extensions {
		database.Extensions = append(database.Extensions, users.Extension{
			Name:    extension.Name,
			Absent:  extension.Ensure == v1.EnsureAbsent,
			Schema:  extension.Schema,
			Version: extension.Version,
		})
	}
	return database
}

// Edition tells one spec of a resource from those before it.
func Edition(p *v1.Postgresql) users.Edition {
	return users.Edition{Resource: string(p.UID), Created: p.CreationTimestamp.UTC(), Generation: p.Generation}
}

// FileEdition is that of every resource that is read from a file. All members are
// given it at once, so none can be behind.
var FileEdition = users.Edition{Generation: 1}

func lowered(parameters v1.Parameters) map[string]string {
	values := map[string]string{}
	for name, value := range parameters {
		values[strings.ToLower(name)] = string(value)
	}
	return values
}

// verifiers spares the key derivation, which is slow by design.
var verifiers = lru.New(20000)

// verifier draws its salt from a secret, so that the same input gives the same state.
func verifier(password, secret string) (string, error) {
	if password == "" {
		return "", nil
	}
	salt := sha256.Sum256([]byte(secret))
	key := sha256.Sum256(append(salt[:], password...))
	if known, ok := verifiers.Get(key); ok {
		return known.(string), nil
	}
	made, err := pgtext.Verifier(password, salt[:pgtext.SaltSize])
	if err == nil {
		verifiers.Add(key, made)
	}
	return made, err
}
