package zalando

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/howdah-pg/howdah/internal/sys/input"
)

const unrendered = "this is a template that has not been rendered; " +
	"render it first, as with helm template, kustomize build or envsubst"

var (
	templateTag = regexp.MustCompile(`\{\{|\{%`)
	// keyStart ends where a value might begin, since a missing space joins that to its key.
	keyStart = regexp.MustCompile(`^[\pL\pN_./-]{0,253}`)
)

// parse gives the documents of a file, with aliases and merge keys spelled out.
func parse(data []byte, to *remarks) []*value {
	nodes, err := input.NewReader(input.Export).YAML(data)
	if err != nil {
		to.faults = append(to.faults, explain(data, err))
		return nil
	}
	input.Expand(nodes)
	var documents []*value
	b := builder{remarks: to}
	for _, node := range nodes {
		documents = append(documents, b.build(node.Content[0]))
		if len(to.faults) > 0 {
			return nil
		}
	}
	return documents
}

// explain says why a file was not parsed. For bad syntax it blames a template if
// there is one, since the parser stumbles somewhere else.
func explain(data []byte, err error) Remark {
	if limit, exceeded := errors.AsType[*input.LimitError](err); exceeded {
		return Remark{Line: max(limit.Line, 1), Text: "this is too large or too deep: " + limit.Cause}
	}
	syntax, _ := errors.AsType[*input.SyntaxError](err)
	if line := templateLine(input.Text(data)); line > 0 && !syntax.Alias {
		return Remark{Line: line, Text: unrendered}
	}
	return Remark{Line: syntax.Line, Text: "this is not valid YAML: " + syntax.Cause}
}

// templateLine finds the first tag of a template outside quotes and comments, or gives 0.
func templateLine(text string) int {
	number := 0
	for line := range strings.Lines(text) {
		number++
		at := templateTag.FindStringIndex(line)
		isComment := strings.HasPrefix(strings.TrimSpace(line), "#")
		if at != nil && !isComment && !strings.ContainsAny(line[:at[0]], `"'`) {
			return number
		}
	}
	return 0
}

// builder turns YAML's nodes, which package input has measured and expanded, into values.
type builder struct {
	remarks *remarks
}

func (b *builder) build(node *yaml.Node) *value {
	v := &value{remarks: b.remarks, line: node.Line}
	switch {
	case node.Kind == yaml.MappingNode:
		v.kind = mapping
		b.fill(v, node)
	case node.Kind == yaml.SequenceNode:
		v.kind = sequence
		for i, item := range node.Content {
			child := b.build(item)
			child.parent, child.key = v, strconv.Itoa(i)
			v.children = append(v.children, child)
		}
	case node.ShortTag() != "!!null":
		v.kind, v.scalar = scalar, node.Value
	}
	return v
}

// fill gives a mapping its entries.
func (b *builder) fill(v *value, node *yaml.Node) {
	v.byKey = map[string]*value{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, child := b.build(pair[0]), b.build(pair[1])
		child.key, child.line = key.scalar, key.line
		first := v.byKey[key.scalar]
		switch {
		case key.kind == mapping:
			key.refuse(unrendered)
		case key.kind != scalar:
			key.refuse("a key must be text")
		case input.IsMergeKey(pair[0]):
			child.refuse("only a mapping can be merged")
		case first != nil:
			key.refuse("the key %s is already on line %d; keep one, or put --- between two documents",
				shown(key.scalar), first.line)
		default:
			child.parent = v
			v.byKey[child.key] = child
			v.children = append(v.children, child)
		}
	}
}

// measure counts a value and all within it.
func (v *value) measure() (values, bytes int) {
	values, bytes = 1, len(v.key)+len(v.scalar)
	for _, child := range v.children {
		childValues, childBytes := child.measure()
		values += childValues
		bytes += childBytes
	}
	return values, bytes
}

// shown gives as much of a key or a name as is safe to print.
func shown(key string) string {
	if start := keyStart.FindString(key); start != key {
		return start + "..."
	}
	return key
}
