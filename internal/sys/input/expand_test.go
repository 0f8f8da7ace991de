package input

import (
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// expandLast gives the last value of the last document of a text.
func expandLast(t *testing.T, text string) *yaml.Node {
	t.Helper()
	documents, err := NewReader(Member).YAML([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	Expand(documents)
	root := documents[len(documents)-1].Content[0]
	return root.Content[len(root.Content)-1]
}

func spell(node *yaml.Node) string {
	var parts []string
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range node.Content {
			parts = append(parts, spell(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			parts = append(parts, spell(pair[0])+": "+spell(pair[1]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return node.Value
}

func TestAliasesAndMergesAreSpelledOut(t *testing.T) {
	const anchors = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: &c {<<: *a, x: 3}\nk: &k key\n"
	for _, c := range []struct{ name, text, want string }{
		{"an alias", "v: [*a, *k]", "[{x: 1, y: 1}, key]"},
		{"an alias as a key", "v: {*k : 1}", "{key: 1}"},
		{"an anchor of an earlier document", "---\nv: *c", "{x: 3, y: 1}"},
		{"a mapping's own key wins", "v: {<<: *a, y: 0}", "{y: 0, x: 1}"},
		{"the first source wins", "v: {<<: [*b, *a]}", "{y: 2, z: 2, x: 1}"},
		{"a source that merges", "v: {<<: *c}", "{x: 3, y: 1}"},
		{"a quoted << is text", "v: {'<<': *a}", "{<<: {x: 1, y: 1}}"},
		{"a repeated key is left", "v: {<<: {x: 1, x: 2}}", "{x: 1, x: 2}"},
		{"what cannot be merged is left", "v: {<<: [*a, *k]}", "{<<: [key], x: 1, y: 1}"},
	} {
		if got := spell(expandLast(t, anchors+c.text)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAnAliasKeepsItsLine(t *testing.T) {
	list := expandLast(t, "a: &a [1]\nb: *a")
	if list.Line != 2 || list.Content[0].Line != 1 {
		t.Errorf("the list is on line %d, and its item on line %d", list.Line, list.Content[0].Line)
	}
}
