// Package redact takes secrets out of objects and logs. Wherever a user can write
// free text, it keeps only what is known to be harmless.
package redact

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Mark stands for what was taken out.
const Mark = "[redacted]"

// shortest is the length from which a hidden value is also looked for in other texts.
const shortest = 6

// A Redactor remembers what it took out of objects, since a log or an error may
// repeat it. Give it every object before any Text.
type Redactor struct{ hidden map[string]bool }

// Hide has Text take values out.
func (r *Redactor) Hide(values ...string) {
	if r.hidden == nil {
		r.hidden = map[string]bool{}
	}
	for _, value := range values {
		if len(value) >= shortest {
			r.hidden[value] = true
		}
	}
}

var (
	// ownVariables and ownAnnotations are set by Howdah or Kubernetes.
	ownVariables   = []string{"HOWDAH_CLUSTER", "HOWDAH_CLAIMS", "PGHOST", "PGUSER"}
	ownAnnotations = regexp.MustCompile(`^((howdah\.dev|prometheus\.io|(pv|volume|volume\.beta)\.kubernetes\.io)/.*|` +
		`kubectl\.kubernetes\.io/default-container)$`)
	ownPrograms = []string{"/agent", "/supervisor", "/howdah/bin/supervisor"}
	// freeText names the fields, of a pod above all, in which anything may stand.
	freeText = []string{"command", "args", "httpHeaders", "options", "volumeAttributes", "repository", "query"}
	// plainSetting is a number with a unit, a boolean, or a common keyword.
	plainSetting = regexp.MustCompile(`^(?i:-?[\d.]+ ?[a-z]{0,3}|on|off|true|false|yes|no|` +
		`none|all|auto|try|local|replica|logical|remote_\w+|ddl|mod|utc)$`)
	ruleOption = regexp.MustCompile(`=\s*("[^"]*"|\S+)`)
)

// Object gives a JSON document without the values that may be secret.
func (r *Redactor) Object(data []byte) ([]byte, error) {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	r.walk(tree)
	return json.MarshalIndent(tree, "", "  ")
}

func (r *Redactor) walk(node any) {
	list, _ := node.([]any)
	for _, item := range list {
		r.walk(item)
	}
	fields, _ := node.(map[string]any)
	delete(fields, "managedFields")
	for key, value := range fields {
		entries, _ := value.(map[string]any)
		items, _ := value.([]any)
		switch {
		case key == "annotations":
			r.blankAnnotations(entries)
		case key == "parameters":
			r.blankParameters(entries)
		case key == "env":
			r.blankVariables(items)
		case key == "hba" || key == "pg_hba":
			r.blankRuleOptions(items)
		case key == "terminated":
			delete(entries, "message")
		case key == "httpGet":
			if path, _ := entries["path"].(string); strings.Contains(path, "?") {
				entries["path"] = r.blank(path)
			}
			r.walk(value)
		case key == "command" && runsOwnProgram(items):
			// Howdah wrote this command line, and puts no secret there.
		case slices.Contains(freeText, key), key == "password":
			fields[key] = r.blank(value)
		default:
			r.walk(value)
		}
	}
}

func runsOwnProgram(command []any) bool {
	if len(command) == 0 {
		return false
	}
	program, _ := command[0].(string)
	return slices.Contains(ownPrograms, program)
}

func (r *Redactor) blankAnnotations(annotations map[string]any) {
	for name, value := range annotations {
		if !ownAnnotations.MatchString(name) {
			annotations[name] = r.blank(value)
		}
	}
}

func (r *Redactor) blankParameters(parameters map[string]any) {
	for name, setting := range parameters {
		// A name with a dot is an extension's or an application's, and even a number may be a secret there.
		isCustom := strings.Contains(name, ".")
		text, isText := setting.(string)
		if isCustom || isText && !plainSetting.MatchString(text) {
			parameters[name] = r.blank(setting)
		}
	}
}

func (r *Redactor) blankVariables(variables []any) {
	for _, item := range variables {
		variable, _ := item.(map[string]any)
		name, _ := variable["name"].(string)
		if variable["value"] != nil && !slices.Contains(ownVariables, name) {
			variable["value"] = r.blank(variable["value"])
		}
	}
}

// blankRuleOptions takes the values of options, which hold the passwords for LDAP and
// RADIUS, and the comments out of pg_hba rules.
func (r *Redactor) blankRuleOptions(rules []any) {
	for i, item := range rules {
		rule, _ := item.(string)
		rule = ruleOption.ReplaceAllStringFunc(rule, func(option string) string {
			r.Hide(strings.Trim(option, "= \t\""))
			return "=" + Mark
		})
		rules[i], _, _ = strings.Cut(rule, "#")
	}
}

// blank hides every text below a node.
func (r *Redactor) blank(node any) string {
	switch node := node.(type) {
	case string:
		r.Hide(node)
	case []any:
		for _, item := range node {
			r.blank(item)
		}
	case map[string]any:
		for _, item := range node {
			r.blank(item)
		}
	}
	return Mark
}

// patterns match what looks like a secret, between two groups that are kept. Each ends at
// the end of a JSON string at the latest, so that a JSON document stays valid.
var patterns = []*regexp.Regexp{
	regexp.MustCompile(`(://)[^/\s"\\]+(@)`),
	regexp.MustCompile(`(?i)((?:password|passwd|secrets?|token|signature|credential) ?= ?|password +E?')` +
		`(?:[^"\\\n]|\\.)+()`),
	regexp.MustCompile(`()(?:SCRAM-SHA-256\$[\w$:=+/]+|\bmd5[0-9a-f]{32}|AGE-SECRET-KEY-\w+|` +
		`-----BEGIN [A-Z ]*PRIVATE KEY(?:[^"\\]|\\.)*)()`),
	regexp.MustCompile(`(parameter \\?"[^"\\]+\\?" changed to )(?:[^"\\\n]|\\.)+()`),
}

func escaped(value string, html bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(html)
	_ = encoder.Encode(value) // a string cannot fail
	return quoted.String()[1 : quoted.Len()-2]
}

// Text takes out what has been hidden, and what looks like a secret. It takes
// plain text and JSON alike.
func (r *Redactor) Text(text string) string {
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(r.hidden), func(a, b string) int { return len(b) - len(a) }) {
		for _, escapeHTML := range []bool{true, false} {
			// A ConfigMap holds JSON within JSON.
			once := escaped(value, escapeHTML)
			pairs = append(pairs, once, Mark, escaped(once, escapeHTML), Mark)
		}
		pairs = append(pairs, value, Mark)
	}
	text = strings.NewReplacer(pairs...).Replace(text)
	for _, pattern := range patterns {
		text = pattern.ReplaceAllString(text, "${1}"+Mark+"${2}")
	}
	return text
}
