package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// markLimit bounds the parser's memory. It builds a whole document before any
// value can be counted, but needs a mark, such as a comma, for every two nodes.
const markLimit = 3_000_000

var (
	parserError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAlias = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// SyntaxError says where the input is not YAML.
type SyntaxError struct {
	Line  int
	Cause string
	// Alias is set if the fault is an alias without an anchor.
	Alias bool
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("yaml: line %d: %s", e.Line, e.Cause) }

// Text decodes a file by its byte order mark, and drops the marks that files bring
// along when they are joined.
func Text(data []byte) string {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad bytes are the parser's to refuse
	return strings.ReplaceAll(string(data), "\n\ufeff", "\n")
}

// YAML gives the document nodes of a file. Its error is a *LimitError or a *SyntaxError.
func (r *Reader) YAML(data []byte) ([]*yaml.Node, error) {
	if err := r.countPiece(data); err != nil {
		return nil, err
	}
	text := Text(data)
	if countMarks(text) > markLimit {
		return nil, exceeded(0, "the input holds more than %d commas, colons, brackets and list entries", markLimit)
	}
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := new(yaml.Node)
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, explainSyntax(text, err)
		}
		if err := r.countNode(document.Content[0], place{}, 0); err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func countMarks(text string) (marks int) {
	for _, mark := range []string{",", ":", "?", "[", "{", "- ", "-\t", "-\n", "-\r", "-\u0085", "-\u2028", "-\u2029"} {
		marks += strings.Count(text, mark)
	}
	return marks
}

// countNode follows aliases, and so ends at the first limit that they exceed. Within
// an alias, aliasLine is where that stands, which is the line to blame.
func (r *Reader) countNode(node *yaml.Node, at place, aliasLine int) error {
	line := aliasLine
	if line == 0 {
		line = node.Line
	}
	if node.Kind == yaml.AliasNode {
		return r.countNode(node.Alias, at, line)
	}
	if err := r.countValue(line, at, node.Value); err != nil {
		return err
	}
	if node.Kind == yaml.MappingNode {
		return r.countPairs(node, at, aliasLine)
	}
	for _, item := range node.Content {
		if err := r.countNode(item, at.inList(), aliasLine); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) countPairs(mapping *yaml.Node, at place, aliasLine int) error {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if err := checkKey(pair[0].Line, key.Value); err != nil {
			return err
		}
		// YAML allows a list or a mapping for a key, and that can hold aliases too.
		if key.Kind != yaml.ScalarNode {
			if err := r.countNode(key, at.inList(), aliasLine); err != nil {
				return err
			}
		}
		if err := r.countNode(value, at.underKey(key.Value), aliasLine); err != nil {
			return err
		}
	}
	return nil
}

func explainSyntax(text string, err error) *SyntaxError {
	parts := parserError.FindStringSubmatch(err.Error())
	if parts == nil {
		return &SyntaxError{Line: 1, Cause: err.Error()}
	}
	// What looks like an alias may be a password without quotes, so it is not repeated.
	if name := unknownAlias.FindStringSubmatch(parts[2]); name != nil {
		return &SyntaxError{
			Line:  lineOf(text, "*"+name[1]),
			Cause: "an alias has no anchor; put text that begins with * in quotes",
			Alias: true,
		}
	}
	line, _ := strconv.Atoi(parts[1])
	return &SyntaxError{Line: max(line, 1), Cause: parts[2] + likelyCause(text)}
}

// slips are what pasting and editors bring into a file. They cannot be seen, or the
// parser's message does not name them.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: take it out"},
	{regexp.MustCompile(`(?m)(^ *|^[^#\n]*[:-])\x{a0}`), "has a no-break space: write a plain one"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab: use spaces"},
}

func likelyCause(text string) string {
	for _, slip := range slips {
		if at := slip.pattern.FindStringIndex(text); at != nil {
			return fmt.Sprintf("; line %d %s", 1+strings.Count(text[:at[0]], "\n"), slip.advice)
		}
	}
	return ""
}

// lineOf finds the first line that holds a word and is no comment.
func lineOf(text, word string) int {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if strings.Contains(line, word) && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			return number
		}
	}
	return 1
}
