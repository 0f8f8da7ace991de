package patroni

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/input"
)

// variableSections maps the start of a variable's name to its section. The rest,
// in lower case, is the key.
var variableSections = map[string]string{
	"RESTAPI":     "restapi",
	"POSTGRESQL":  "postgresql",
	"CTL":         "ctl",
	"LOG":         "log",
	"ETCD":        "etcd",
	"ETCD3":       "etcd3",
	"CONSUL":      "consul",
	"ZOOKEEPER":   "zookeeper",
	"EXHIBITOR":   "exhibitor",
	"KUBERNETES":  "kubernetes",
	"RAFT":        "raft",
	"CITUS":       "citus",
	"SUPERUSER":   "postgresql.authentication.superuser",
	"REPLICATION": "postgresql.authentication.replication",
	"REWIND":      "postgresql.authentication.rewind",
}

// variableKeys are those that do not follow from variableSections.
var variableKeys = map[string]string{
	"NAME": "name", "SCOPE": "scope", "NAMESPACE": "namespace",
	"LOGLEVEL": "log.level", "LOGFORMAT": "log.format", "LOG_DATEFMT": "log.dateformat",
	"RESTAPI_USERNAME": "restapi.authentication.username", "RESTAPI_PASSWORD": "restapi.authentication.password",
	"CTL_USERNAME": "ctl.authentication.username", "CTL_PASSWORD": "ctl.authentication.password",
}

// postgresVariables are all that Patroni reads, though images define more.
var postgresVariables = []string{
	"listen", "connect_address", "proxy_address", "config_dir", "data_dir", "pgpass", "bin_dir",
}

// overrides gives the variables as a tree, the variable behind each key, and
// findings for those that stand for no key.
func (s Source) overrides(limited *input.Reader) (tree Tree, origins map[string]string, unused Findings, err error) {
	origins = map[string]string{}
	for _, variable := range slices.Sorted(maps.Keys(s.Variables)) {
		if len(variable) > input.KeyLimit {
			return nil, nil, nil, fmt.Errorf("%.40s...: the name is longer than %d bytes", variable, input.KeyLimit)
		}
		path := s.pathOf(strings.TrimPrefix(variable, variablePrefix))
		if variable == wholeVariable && s.Path == "" {
			continue
		}
		if path == nil {
			const why = "it stands for no key, and Patroni passes over it too"
			unused = append(unused, Finding{Key: variable, Verdict: Meaningless, Why: why})
			continue
		}
		origins[strings.Join(path, ".")] = variable
		var value any = s.Variables[variable]
		switch path[len(path)-1] {
		case "hosts", "allowlist", "options":
			value, err = parseInline(limited, s.Variables[variable], "[", "]")
		case "http_extra_headers", "https_extra_headers":
			value, err = parseInline(limited, s.Variables[variable], "{", "}")
		}
		if err != nil {
			return nil, nil, nil, fmt.Errorf("%s: %w", variable, err)
		}
		for _, key := range slices.Backward(path) {
			value = Tree{key: value}
		}
		tree = Merge(tree, value.(Tree))
	}
	return tree, origins, unused, nil
}

// pathOf gives the key that a variable stands for, or nil. The name is without its prefix.
func (s Source) pathOf(name string) []string {
	if key, known := variableKeys[name]; known {
		return strings.Split(key, ".")
	}
	start, rest, _ := strings.Cut(name, "_")
	section, key := variableSections[start], strings.ToLower(rest)
	// Kubernetes defines such variables for a Service whose name begins with patroni.
	ofService := strings.HasPrefix(key, "service_host") || strings.HasPrefix(key, "service_port") ||
		strings.HasPrefix(key, "port_")
	switch {
	case ofService:
	case section == "postgresql" && slices.Contains(postgresVariables, key),
		section != "postgresql" && section != "" && key != "":
		return append(strings.Split(section, "."), key)
	case section == "postgresql" && strings.HasPrefix(key, "bin_"):
		return []string{section, "bin_name", strings.TrimPrefix(key, "bin_")}
	}
	for _, suffix := range []string{"PASSWORD", "OPTIONS"} {
		user, found := strings.CutSuffix(name, "_"+suffix)
		if found && s.Variables[variablePrefix+user+"_PASSWORD"] != "" {
			return []string{"bootstrap", "users", user, strings.ToLower(suffix)}
		}
	}
	return nil
}

// parseInline reads a YAML list or mapping whose brackets may be left out. Other
// text is returned as it is, for its key to judge. It fails only at a limit.
func parseInline(limited *input.Reader, text, opening, closing string) (any, error) {
	for _, attempt := range []string{text, opening + text + closing} {
		tree, _, err := parseYAML(limited, []byte("value:\n  "+strings.ReplaceAll(attempt, "\n", "\n  ")))
		if exceedsLimit(err) {
			return nil, err
		}
		switch value := tree["value"].(type) {
		case []any, Tree:
			return value, nil
		}
	}
	return text, nil
}

func exceedsLimit(err error) bool {
	_, exceeds := errors.AsType[*input.LimitError](err)
	return exceeds
}
