package patroni

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// section reads one mapping and remembers which keys were asked for, so that no
// key can go unjudged. Its getters record a bad value and return a zero one.
type section struct {
	path     string
	tree     Tree
	asked    map[string]bool
	children map[string]*section
	found    Findings
	// refused holds the keys that have a fatal finding.
	refused map[string]bool
	// strict refuses a key that nobody has asked for.
	strict bool
}

func newSection(path string, tree Tree) *section {
	return &section{
		path: path, tree: tree,
		asked: map[string]bool{}, refused: map[string]bool{}, children: map[string]*section{},
	}
}

// detail says whether the keys within a judged mapping get findings of their own.
type detail bool

const (
	withParts    detail = true
	withoutParts detail = false
)

// findings ends the reading of a section and of all below it.
func (s *section) findings(parts detail) Findings {
	all := slices.Clone(s.found)
	first := map[string]Finding{}
	for _, finding := range slices.Backward(s.found) {
		first[finding.Key] = finding
	}
	for _, key := range s.keys() {
		finding, judged := first[s.path+key]
		if !judged {
			child := cmp.Or(s.children[key], s.children[item(key, 0)])
			if child != nil && len(child.tree) > 0 {
				continue
			}
			finding = s.usualFinding(key)
			all = append(all, finding)
		}
		if parts == withParts {
			all = append(all, finding.parts(s.tree[key])...)
		}
	}
	for _, child := range s.children {
		all = append(all, child.findings(parts)...)
	}
	return all.sorted()
}

const unknownKey = "Patroni has no such key in this place, and passes over it too"

// usualFinding is that of a key of which nothing was remarked.
func (s *section) usualFinding(key string) Finding {
	if s.asked[key] {
		return Finding{Key: s.path + key, Verdict: Honoured}
	}
	if s.strict {
		return Finding{Key: s.path + key, Verdict: Invalid, Why: "there is no such key in this place"}
	}
	why := unknownKey
	if strings.ContainsRune(key, '\u00a0') {
		why += "; the key holds a no-break space, which YAML does not take for a space"
	}
	return Finding{Key: s.path + key, Verdict: Meaningless, Why: why}
}

func (s *section) keys() []string { return slices.Sorted(maps.Keys(s.tree)) }

func (s *section) has(key string) bool { return s.get(key) != nil }

func (s *section) get(key string) any {
	s.asked[key] = true
	return s.tree[key]
}

// judge keeps only the first cause for a key, since later ones follow from it.
func (s *section) judge(key string, verdict Verdict, why string) {
	s.asked[key] = true
	if s.refused[key] {
		return
	}
	s.refused[key] = verdict.Fatal()
	s.found = append(s.found, Finding{Key: s.path + key, Verdict: verdict, Why: why})
}

func (s *section) refuse(key, format string, args ...any) {
	s.judge(key, Invalid, fmt.Sprintf(format, args...))
}

// ignore notes that those of the keys that are present have no effect.
func (s *section) ignore(why string, keys ...string) {
	for _, key := range keys {
		if _, present := s.tree[key]; present {
			s.judge(key, Meaningless, why)
		}
	}
}

// unsupported refuses those of the keys that are present.
func (s *section) unsupported(why string, keys ...string) {
	for _, key := range keys {
		if s.has(key) {
			s.judge(key, Unsupported, why)
		}
	}
}

// only accepts a switch in the one position that describes what Howdah does.
func (s *section) only(key string, want bool, why string) {
	if s.boolean(key, want) != want {
		s.judge(key, Unsupported, why)
	}
}

func (s *section) section(key string) *section {
	if child := s.children[key]; child != nil {
		return child
	}
	tree, ok := s.get(key).(Tree)
	if !ok && s.has(key) {
		s.refuse(key, "must be a mapping")
	}
	child := newSection(s.path+key+".", tree)
	s.children[key] = child
	return child
}

func (s *section) text(key string) string { return s.scalar(key, s.get(key)) }

func (s *section) required(key string) string {
	text := s.literal(key)
	if text == "" {
		s.judge(key, Missing, "it is required")
	}
	return text
}

// placeholder matches what a wrapper script or a template should have replaced.
var placeholder = regexp.MustCompile(`\$\{\w+(:?-[^}]*)?\}|\{\{.*\}\}`)

// literal is text that cannot hold a placeholder on purpose.
func (s *section) literal(key string) string {
	text := s.text(key)
	if placeholder.MatchString(text) {
		s.refuse(key, "holds a placeholder, and like Patroni the agent expands none; "+
			"fill it in, or set the key's PATRONI_ variable")
	}
	return text
}

func (s *section) scalar(key string, value any) string {
	text, ok := scalarText(value)
	if !ok {
		s.refuse(key, "must be a single value, not a list or a mapping")
	} else if strings.ContainsRune(text, 0) {
		s.refuse(key, "must not hold a NUL byte")
		return ""
	}
	return text
}

func scalarText(value any) (text string, ok bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case word:
		return string(value), true
	case json.Number:
		return value.String(), true
	case bool:
		return strconv.FormatBool(value), true
	}
	return "", value == nil
}

func (s *section) list(key string) []any {
	list, ok := s.get(key).([]any)
	if !ok && s.has(key) {
		s.refuse(key, "must be a list")
	}
	return list
}

func item(key string, index int) string { return fmt.Sprintf("%s[%d]", key, index) }

func (s *section) boolean(key string, absent bool) bool {
	if !s.has(key) {
		return absent
	}
	value, ok := parseBool(s.text(key))
	if !ok {
		s.refuse(key, "must be true or false, not %q", s.text(key))
		return absent
	}
	return value
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "on", "yes", "1":
		return true, true
	case "false", "off", "no", "0":
		return false, true
	}
	return false, false
}

// parseInteger takes the spellings of YAML 1.1, in which 0600 is octal, and 2.0.
func parseInteger(text string) (int, bool) {
	number, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 0, 0)
	return int(number), err == nil
}

func (s *section) integer(key string, absent, least, most int) int {
	if !s.has(key) {
		return absent
	}
	text := s.text(key)
	number, ok := parseInteger(text)
	if !ok || number < least || number > most {
		s.refuse(key, "must be a whole number from %d to %d, not %q", least, most, text)
		return absent
	}
	return number
}

func (s *section) duration(key string, absent, least, most time.Duration) time.Duration {
	if !s.has(key) {
		return absent
	}
	text := s.text(key)
	duration, err := time.ParseDuration(text)
	if err != nil || duration < least || duration > most {
		s.refuse(key, "must be a duration with a unit, from %s to %s, not %q", least, most, text)
		return absent
	}
	return duration
}
