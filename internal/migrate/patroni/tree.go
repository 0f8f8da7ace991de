package patroni

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/howdah-pg/howdah/internal/sys/input"
)

// Tree is a mapping from a file or from JSON. A value is a Tree, a []any, a
// string, a json.Number, a bool, a word or nil. A scalar keeps the text it was
// written with, so that a password such as 0123 or yes is not changed by being read.
type Tree = map[string]any

// word is a boolean of YAML 1.1, such as on.
type word string

// MarshalJSON gives the boolean.
func (w word) MarshalJSON() ([]byte, error) {
	value, _ := parseBool(string(w))
	return json.Marshal(value)
}

var (
	plainNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)
	booleanWord = regexp.MustCompile(`^(yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF)$`)
)

// parseYAML reads text that holds one mapping, or nothing. Its findings are of
// repeated keys.
func parseYAML(limited *input.Reader, data []byte) (Tree, Findings, error) {
	documents, err := limited.YAML(data)
	if err != nil {
		return nil, nil, err
	}
	input.Expand(documents)
	var tree Tree
	var reader yamlReader
	for _, document := range documents {
		value, err := reader.value(document.Content[0], "")
		mapping, ok := value.(Tree)
		switch {
		case err != nil:
			return nil, nil, err
		case value == nil:
			continue
		case tree != nil:
			return nil, nil, fmt.Errorf("line %d: a second document begins, and a file describes one member",
				document.Line)
		case !ok:
			return nil, nil, errors.New("the file must be a mapping with keys such as scope and name")
		}
		tree = mapping
	}
	return tree, reader.found, nil
}

// yamlReader turns nodes, which package input has measured and expanded, into the values of a Tree.
type yamlReader struct {
	found Findings
}

func (r *yamlReader) value(node *yaml.Node, path string) (any, error) {
	unquoted := node.Style == 0
	switch {
	case node.Kind == yaml.MappingNode:
		return r.mapping(node, path)
	case node.Kind == yaml.SequenceNode:
		return r.list(node, path)
	case !strings.HasPrefix(node.Tag, "!!"):
		return nil, fmt.Errorf("line %d: a tag is not understood; a value that begins with ! needs quotes", node.Line)
	case node.Tag == "!!null":
		return nil, nil
	case unquoted && plainNumber.MatchString(node.Value):
		return json.Number(node.Value), nil
	case unquoted && booleanWord.MatchString(node.Value):
		return word(node.Value), nil
	}
	return node.Value, nil
}

func (r *yamlReader) list(node *yaml.Node, path string) ([]any, error) {
	list := make([]any, len(node.Content))
	for i, entry := range node.Content {
		value, err := r.value(entry, path)
		if err != nil {
			return nil, err
		}
		list[i] = value
	}
	return list, nil
}

func (r *yamlReader) mapping(node *yaml.Node, path string) (Tree, error) {
	tree := Tree{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key must be a plain word; is this a template that was not filled in?",
				key.Line)
		}
		value, err := r.value(pair[1], path+key.Value+".")
		if err != nil {
			return nil, err
		}
		if input.IsMergeKey(key) {
			if value == nil {
				continue
			}
			return nil, fmt.Errorf("line %d: only mappings can be merged", key.Line)
		}
		if _, repeated := tree[key.Value]; repeated {
			why := fmt.Sprintf("it is given again on line %d, and only the last counts", key.Line)
			r.found = append(r.found, Finding{Key: path + key.Value, Verdict: Meaningless, Why: why})
		}
		tree[key.Value] = value
	}
	return tree, nil
}

// asList takes a single value for a list of one.
func asList(value any) []any {
	if list, isList := value.([]any); isList || value == nil {
		return list
	}
	return []any{value}
}

// DecodeJSON is json.Unmarshal that keeps the numbers of a Tree as written.
func DecodeJSON(data []byte, into any) error {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Merge returns base with patch applied: mappings merge, and null removes a key.
func Merge(base, patch Tree) Tree {
	merged := Tree{}
	maps.Copy(merged, base)
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case Tree:
			old, _ := merged[key].(Tree)
			merged[key] = Merge(old, value)
		default:
			merged[key] = value
		}
	}
	return merged
}
