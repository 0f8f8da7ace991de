package patroni

import (
	"regexp"
	"slices"
	"strings"
)

// hidden stands for a value that is kept from a caller who may not write.
const hidden = "[hidden from callers who may not write]"

var (
	// secretKey matches the names under which even a number may be a secret.
	secretKey = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|credential|salt|pin$`)
	// commandOrLogin matches PostgreSQL's own parameters that can hold credentials.
	commandOrLogin = regexp.MustCompile(`(?i)(command|conninfo)$`)
	// ruleOptions matches a rule from its first option or comment on. The options hold
	// the passwords for LDAP and RADIUS.
	ruleOptions = regexp.MustCompile(`(?s)\S*[=#].*`)
	// plainKeys lead to text that is known to be no secret. All other text may be one.
	plainKeys = regexp.MustCompile(`^(` + strings.Join([]string{
		`synchronous_\w+`, `pause`, `failure_timeout`, `lease_duration`, `maximum_lag_on_\w+`,
		`ttl`, `loop_wait`, `\w+_timeout`, `failsafe_mode`, `check_timeline`, `member_slots_ttl`,
		`slots\.\w+\.(type|database|plugin)`, `ignore_slots\.(name|type|database|plugin)`,
		`standby_cluster\.(host|port|create_replica_methods)`,
		`postgresql\.(pg_ident|use_\w+|remove_data_directory_\w+|create_replica_methods?)`,
	}, "|") + `)$`)
)

// withoutSecrets gives a copy of the settings that anybody may read.
func withoutSecrets(settings Tree) Tree {
	public := Tree{}
	for key, value := range settings {
		public[key] = publicValue(key, value)
	}
	return public
}

func publicValue(path string, value any) any {
	switch value := value.(type) {
	case Tree:
		public := Tree{}
		for key, inner := range value {
			public[key] = publicValue(path+"."+key, inner)
		}
		return public
	case []any:
		public := make([]any, len(value))
		for i, item := range value {
			public[i] = publicValue(path, item)
		}
		return public
	case string:
		if path == "postgresql.pg_hba" {
			return ruleOptions.ReplaceAllLiteralString(value, hidden)
		}
	}
	if mayBeSecret(path, value) {
		return hidden
	}
	return value
}

func mayBeSecret(path string, scalar any) bool {
	name, isParameter := strings.CutPrefix(path, "postgresql.parameters.")
	ownParameter := isParameter && !strings.Contains(name, ".")
	text, _ := scalarText(scalar)
	_, isNumber := parseInteger(text)
	_, isSwitch := parseBool(text)
	_, isText := scalar.(string)
	switch {
	case text == "" || plainKeys.MatchString(path):
		return false
	case ownParameter:
		return commandOrLogin.MatchString(name)
	case secretKey.MatchString(path):
		return true
	}
	return isText && !isNumber && !isSwitch
}

// holdsHidden finds what a caller has read without the right to write, and sent
// back. Storing it would overwrite the secrets that it stands for.
func holdsHidden(value any) bool {
	switch value := value.(type) {
	case Tree:
		for _, inner := range value {
			if holdsHidden(inner) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, holdsHidden)
	case string:
		return strings.Contains(value, hidden)
	}
	return false
}
