package v1

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/users"
)

const (
	maxIdentifierBytes = 63
	maxUsers           = 2000
	maxDatabases       = 500
)

func reservedRole(name string) bool {
	reservedName := slices.Contains([]string{"postgres", "public", "none"}, name)
	return reservedName || strings.HasPrefix(name, "pg_") || strings.HasPrefix(name, "howdah_")
}

func (s *PostgresqlSpec) validateUsers(spec *field.Path) field.ErrorList {
	switch {
	case len(s.Users) > maxUsers:
		return field.ErrorList{field.TooMany(spec.Child("users"), len(s.Users), maxUsers)}
	case len(s.Databases) > maxDatabases:
		return field.ErrorList{field.TooMany(spec.Child("databases"), len(s.Databases), maxDatabases)}
	}
	errs := s.Superuser.PasswordSecret.validate(spec.Child("superuser", "passwordSecret"))
	roles, databases := sets.New[string](), sets.New[string]()
	for i, user := range s.Users {
		errs = append(errs, s.validateUser(spec.Child("users").Index(i), user, roles)...)
	}
	for i, database := range s.Databases {
		path := spec.Child("databases").Index(i)
		errs = append(errs, validateIdentifier(path.Child("name"), database.Name, databases)...)
		errs = append(errs, s.validateDatabase(path, database, roles)...)
	}
	return errs
}

func (s *PostgresqlSpec) validateUser(path *field.Path, user User, seen sets.Set[string]) field.ErrorList {
	errs := slices.Concat(
		validateIdentifier(path.Child("name"), user.Name, seen),
		user.Ensure.validate(path),
		s.validateParameters(path.Child("parameters"), user.Parameters, pgtext.CheckSessionParameter),
		user.PasswordSecret.validate(path.Child("passwordSecret")),
		user.Rotation.validate(path.Child("rotation")))
	if reservedRole(user.Name) {
		errs = append(errs, field.Invalid(path.Child("name"), user.Name, "is reserved"))
	}
	if limit := user.ConnectionLimit; limit != nil {
		errs = append(errs, between(path.Child("connectionLimit"), *limit, -1, 1<<31-1)...)
	}
	groups := sets.New[string]()
	for i, group := range user.MemberOf {
		errs = append(errs, validateIdentifier(path.Child("memberOf").Index(i), group, groups)...)
	}
	for i, namespace := range user.SecretNamespaces {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			errs = append(errs, field.Invalid(path.Child("secretNamespaces").Index(i), namespace, problems[0]))
		}
	}
	if user.PasswordSecret != nil && user.Rotation != nil {
		errs = append(errs, field.Forbidden(path.Child("rotation"),
			"cannot be combined with passwordSecret, whose owner chooses the password"))
	}
	noLogin := user.Login != nil && !*user.Login
	needsPassword := user.PasswordSecret != nil || user.Rotation != nil || len(user.SecretNamespaces) > 0
	if noLogin && needsPassword {
		errs = append(errs, field.Forbidden(path.Child("login"),
			"must be true for passwordSecret, rotation and secretNamespaces"))
	}
	return errs
}

func (r *Rotation) validate(path *field.Path) field.ErrorList {
	if r == nil {
		return nil
	}
	errs := slices.Concat(
		r.Every.validate(path.Child("every"), "10s"),
		r.Overlap.validate(path.Child("overlap"), "0s"),
	)
	if len(errs) == 0 && r.Every != "" && r.Overlap.seconds() > r.Every.seconds() {
		errs = append(errs, field.Invalid(path.Child("overlap"), r.Overlap,
			"must be at most every, since only two passwords work at a time"))
	}
	return errs
}

func (p *PasswordSecret) validate(path *field.Path) field.ErrorList {
	if p == nil {
		return nil
	}
	return p.KeyReference.validate(path)
}

func (r *KeyReference) validate(path *field.Path) field.ErrorList {
	switch {
	case r == nil:
		return nil
	case r.Name == "":
		return field.ErrorList{field.Required(path.Child("name"), "")}
	}
	errs := validateReference(path.Child("name"), r.Name)
	if problems := validation.IsConfigMapKey(r.Key); r.Key != "" && len(problems) > 0 {
		errs = append(errs, field.Invalid(path.Child("key"), r.Key, problems[0]))
	}
	return errs
}

// validateDatabase adds the database's default roles to roles.
func (s *PostgresqlSpec) validateDatabase(path *field.Path, database Database, roles sets.Set[string]) field.ErrorList {
	errs := slices.Concat(
		database.Ensure.validate(path),
		validateOptional(path.Child("owner"), database.Owner),
		validateOptional(path.Child("encoding"), database.Encoding),
		validateText(path.Child("locale"), database.Locale),
		validateText(path.Child("icuLocale"), database.ICULocale),
		s.validateParameters(path.Child("parameters"), database.Parameters, pgtext.CheckSessionParameter))
	givenAwayOrDropped := database.Owner != "" || database.DefaultRoles || database.Ensure == EnsureAbsent
	switch {
	case database.Name == "template0" || database.Name == "template1":
		errs = append(errs, field.Invalid(path.Child("name"), database.Name, "is reserved"))
	case database.Name == s.maintenanceDatabase() && givenAwayOrDropped:
		errs = append(errs, field.Invalid(path.Child("name"), database.Name,
			"is reserved for Howdah's own sessions, and takes no owner, defaultRoles or ensure: absent"))
	case database.DefaultRoles:
		errs = append(errs, validateDefaultRoles(path, database.Name, roles)...)
	}
	return slices.Concat(
		errs,
		validateAdmitted(path.Child("users"), database.Users),
		validateSchemas(path.Child("schemas"), database, roles),
		validateExtensions(path.Child("extensions"), database.Extensions),
	)
}

// validateSchemas adds the schemas' default roles to roles.
func validateSchemas(path *field.Path, database Database, roles sets.Set[string]) (errs field.ErrorList) {
	seen := sets.New[string]()
	for i, schema := range database.Schemas {
		at := path.Index(i)
		errs = append(errs, validateIdentifier(at.Child("name"), schema.Name, seen)...)
		errs = append(errs, schema.Ensure.validate(at)...)
		errs = append(errs, validateOptional(at.Child("owner"), schema.Owner)...)
		if schema.DefaultRoles {
			errs = append(errs, validateDefaultRoles(at, users.SchemaPrefix(database.Name, schema.Name), roles)...)
		}
		if strings.HasPrefix(schema.Name, "pg_") || schema.Name == "information_schema" {
			errs = append(errs, field.Invalid(at.Child("name"), schema.Name, "is reserved"))
		}
	}
	return errs
}

func validateExtensions(path *field.Path, extensions []Extension) (errs field.ErrorList) {
	seen := sets.New[string]()
	for i, extension := range extensions {
		at := path.Index(i)
		errs = append(errs, validateIdentifier(at.Child("name"), extension.Name, seen)...)
		errs = append(errs, extension.Ensure.validate(at)...)
		errs = append(errs, validateOptional(at.Child("schema"), extension.Schema)...)
		errs = append(errs, validateText(at.Child("version"), extension.Version)...)
	}
	return errs
}

func validateAdmitted(path *field.Path, names []string) (errs field.ErrorList) {
	if len(names) > maxUsers {
		return field.ErrorList{field.TooMany(path, len(names), maxUsers)}
	}
	seen := sets.New[string]()
	for i, name := range names {
		errs = append(errs, validateIdentifier(path.Index(i), name, seen)...)
		if name == "public" || name == "none" {
			errs = append(errs, field.Invalid(path.Index(i), name,
				"is not a role; name each user, or a role that they are members of"))
		}
	}
	return errs
}

// validateDefaultRoles adds them to roles.
func validateDefaultRoles(parent *field.Path, prefix string, roles sets.Set[string]) field.ErrorList {
	owner, writer, reader := users.DefaultRoles(prefix)
	for _, role := range []string{writer, reader, owner} {
		if len(role) > maxIdentifierBytes || reservedRole(role) || roles.Has(role) {
			return field.ErrorList{field.Invalid(parent.Child("defaultRoles"), role,
				"the role's name must be at most 63 bytes, and neither reserved nor another role's")}
		}
		roles.Insert(role)
	}
	return nil
}

func (e Ensure) validate(parent *field.Path) field.ErrorList {
	if e == "" {
		return nil
	}
	return oneOf(parent.Child("ensure"), e, EnsurePresent, EnsureAbsent)
}

func validateOptional(path *field.Path, name string) field.ErrorList {
	if name == "" {
		return nil
	}
	return validateIdentifier(path, name, sets.New[string]())
}

func validateText(path *field.Path, text string) field.ErrorList {
	if strings.ContainsRune(text, 0) {
		return field.ErrorList{field.Invalid(path, text, "must not contain a zero byte")}
	}
	return nil
}

// validateIdentifier adds name to seen.
func validateIdentifier(path *field.Path, name string, seen sets.Set[string]) field.ErrorList {
	switch {
	case name == "":
		return field.ErrorList{field.Required(path, "")}
	case len(name) > maxIdentifierBytes:
		return field.ErrorList{field.TooLong(path, name, maxIdentifierBytes)}
	case seen.Has(name):
		return field.ErrorList{field.Duplicate(path, name)}
	}
	seen.Insert(name)
	return validateText(path, name)
}
