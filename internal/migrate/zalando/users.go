package zalando

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	// replicator is Spilo's role for standbys.
	replicator = "standby"
	mostUsers  = 2000
)

// oldSecret is the old operator's default name for a role's Secret.
func oldSecret(user, cluster string) string {
	return strings.ReplaceAll(user, "_", "-") + "." + cluster + ".credentials.postgresql." + group
}

// oldPassword refers to a role's old Secret, if there can be one.
func (c *converter) oldPassword(user string, origin *value) *v1.PasswordSecret {
	name := oldSecret(user, c.oldName)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		origin.note("no old Secret can be named after %s, so it gets a new password; "+
			"to keep the old one, set its passwordSecret", shown(user))
		return nil
	}
	c.oldSecrets[name] = compile.SecretName(c.out.Name, user)
	return &v1.PasswordSecret{KeyReference: v1.KeyReference{Name: name}, Optional: true}
}

func (c *converter) addUser(user v1.User, origin *value) {
	if user.HasSecret() {
		user.PasswordSecret = c.oldPassword(user.Name, origin)
	}
	c.origins[fmt.Sprintf("spec.users[%d]", len(c.out.Spec.Users))] = origin
	c.out.Spec.Users = append(c.out.Spec.Users, user)
}

func (c *converter) users() {
	given := c.spec.get("users")
	c.out.Spec.Superuser.PasswordSecret = c.oldPassword(desired.SuperuserName, given)
	c.origins["spec.users"] = given
	given.note("roles keep their passwords if Secrets such as %s are in the namespace, and otherwise get new ones; "+
		"clients should move to the new Secrets, which have the label %s",
		shown(oldSecret(desired.SuperuserName, c.oldName)), v1.LabelUser)
	if len(given.children) > mostUsers {
		given.refuse("must have at most %d entries", mostUsers)
		return
	}
	prepared := preparedRoles(c.prepared())
	for _, entry := range given.entries() {
		entry.handled = true
		switch {
		case entry.key == desired.SuperuserName:
			entry.note("it needs no entry: it is the superuser, and spec.superuser keeps its password")
		case slices.Contains([]string{replicator, "admin", "cron_admin"}, entry.key):
			entry.note("not carried over: the old operator skips this name, which is one of Spilo's roles; " +
				"if you need it, add it to spec.users")
		case prepared[entry.key]:
			entry.note("not carried over: as before, the role of that name from preparedDatabases takes its place")
		default:
			entry.handled = placeholder.MatchString(entry.key)
			c.addUser(readUser(entry), entry)
		}
	}
	for _, key := range []string{"usersWithSecretRotation", "usersWithInPlaceSecretRotation"} {
		if list := c.spec.get(key); len(list.items()) > 0 {
			list.skip("these users keep the passwords of their old Secrets; " +
				"once clients read the new Secrets, put rotation: {every: 90d} in place of each one's passwordSecret")
		}
	}
	if list := c.spec.get("usersIgnoringSecretRotation"); len(list.items()) > 0 {
		list.skip("nothing is needed, since only a user with rotation is rotated")
	}
}

func readUser(entry *value) v1.User {
	user := v1.User{Name: entry.key}
	login, inherit := true, true
	attributes := map[string]*bool{
		"superuser":   &user.Superuser,
		"createdb":    &user.CreateDatabase,
		"createrole":  &user.CreateRole,
		"replication": &user.Replication,
		"bypassrls":   &user.BypassRLS,
		"login":       &login,
		"inherit":     &inherit,
	}
	var flags []*value
	if entry.kind != mapping || len(entry.children) > 0 {
		flags = entry.items()
	}
	seen := map[string]bool{}
	for _, flag := range flags {
		name, negated := strings.CutPrefix(strings.ToLower(flag.word()), "no")
		wasNegated, twice := seen[name]
		switch {
		case flag.word() == "":
		case attributes[name] == nil:
			flag.refuse("must be superuser, createdb, createrole, replication, bypassrls, login or inherit, " +
				"or one of them after no")
		case twice && wasNegated != negated:
			flag.refuse("%s and no%s contradict each other", name, name)
		default:
			*attributes[name] = !negated
			seen[name] = negated
		}
	}
	if !inherit {
		user.Inherit = &inherit
	}
	if !login {
		user.Login = &login
	} else if namespace, _, dotted := strings.Cut(user.Name, "."); dotted {
		entry.note("if the old operator put its Secret into the namespace %s, "+
			"copy that Secret here to keep the password, and add the namespace to the user's secretNamespaces",
			shown(namespace))
	}
	return user
}
