package patroni

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/pkg/users"
)

// Bootstrap is what makes a new cluster.
type Bootstrap struct {
	// Settings is bootstrap.dcs, the first value of the cluster-wide settings.
	Settings Tree
	// Method, unless it is nil, takes the place of initdb.
	Method *desired.Method
	Initdb []string
	WALDir string
	// HBA applies if nothing else gives rules.
	HBA []string
	// Users are made, and PostInit is run, once after either.
	Users    []User
	PostInit []string
}

// User is an entry of bootstrap.users.
type User struct {
	users.Role
	Password string
}

func readBootstrap(s *section) Bootstrap {
	dcs := s.section("dcs")
	readSettings(dcs)
	b := Bootstrap{Settings: dcs.tree, HBA: s.hba()}
	if s.has("dcs") && !dcs.has("synchronous_mode") {
		dcs.judge("synchronous_mode", Honoured, "it is absent, which here means true; Patroni's default is false")
	}
	b.Method = readBootstrapMethod(s)
	b.readInitdb(s)
	b.PostInit = s.command("post_bootstrap")
	if b.PostInit == nil {
		b.PostInit = s.command("post_init")
	} else {
		s.ignore("post_bootstrap counts", "post_init")
	}
	all := s.section("users")
	for _, name := range all.keys() {
		b.Users = append(b.Users, readUser(all.section(name), name))
	}
	return b
}

func readUser(s *section, name string) User {
	user := User{Role: users.Role{Name: name, Attributes: users.Attributes{Login: true}}, Password: s.text("password")}
	a, inherit := &user.Attributes, true
	flags := map[string]*bool{
		"login": &a.Login, "superuser": &a.Superuser, "createdb": &a.CreateDatabase, "createrole": &a.CreateRole,
		"replication": &a.Replication, "bypassrls": &a.BypassRLS, "inherit": &inherit,
	}
	for _, option := range s.words("options") {
		option, negated := strings.CutPrefix(strings.ToLower(option), "no")
		if flag := flags[option]; flag != nil {
			*flag = !negated
		} else {
			s.judge("options", Unsupported, "only flags such as createdb are; do the rest in post_init")
		}
	}
	a.NoInherit = !inherit
	return user
}

var initdbOption = regexp.MustCompile(`^(no-locale|(encoding|locale|lc-[a-z]+|locale-provider|icu-locale|icu-rules|` +
	`builtin-locale|text-search-config|wal-segsize|set)=.+)$`)

// readInitdb takes options written as "name", "name=value" or a one-key mapping.
func (b *Bootstrap) readInitdb(s *section) {
	for i, entry := range s.list("initdb") {
		key := item("initdb", i)
		var option string
		if mapping, ok := entry.(Tree); ok && len(mapping) == 1 {
			for name, value := range mapping {
				option = strings.TrimSuffix(name+"="+s.scalar(key, value), "=")
			}
		} else {
			option = s.scalar(key, entry)
		}
		option = strings.TrimPrefix(option, "--")
		switch name, value, _ := strings.Cut(option, "="); {
		case name == "allow-group-access":
			s.judge(key, Unsupported, "the data directory is always private to its owner")
		case initdbOption.MatchString(option):
			b.Initdb = append(b.Initdb, "--"+option)
		case (name == "waldir" || name == "xlogdir") && filepath.IsAbs(value):
			b.WALDir = filepath.Clean(value)
		case name == "data-checksums":
			// They are always on.
		case strings.HasPrefix(name, "auth"):
			s.judge(key, Meaningless, "the rules come from pg_hba")
		case name == "username" || name == "pwfile" || name == "pgdata" || name == "no-sync" || name == "nosync":
			s.judge(key, Meaningless, "the agent chooses this, as Patroni does")
		default:
			s.judge(key, Unsupported, strconv.Quote(option)+" is not among encoding, the locale options, "+
				"text-search-config, set, wal-segsize and an absolute waldir")
		}
	}
}

// command splits a command line as a shell would, and expands nothing.
func (s *section) command(key string) (words []string) {
	var current strings.Builder
	var quote rune
	var begun, escaped bool
	for _, r := range s.text(key) + " " {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				current.WriteByte('\\')
			}
			current.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, begun = true, true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, begun = r, true
		case quote == 0 && strings.ContainsRune(" \t\r\n", r):
			if begun {
				words = append(words, current.String())
			}
			current.Reset()
			begun = false
		default:
			current.WriteRune(r)
			begun = true
		}
	}
	if begun {
		s.refuse(key, "has a quote that is not closed, or ends in a backslash")
	}
	return words
}
