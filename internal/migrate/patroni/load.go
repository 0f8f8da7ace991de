package patroni

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/sys/input"
)

// SizeLimit bounds a file or a request's body.
const SizeLimit = 1 << 20

const (
	variablePrefix = "PATRONI_"
	wholeVariable  = "PATRONI_CONFIGURATION"
)

// Source is where a member's configuration comes from.
type Source struct {
	// Path is a file or a directory of them. If it is empty, Variables say all.
	Path      string
	Variables map[string]string
}

// NewSource takes the PATRONI_ variables out of the process's environment, since
// they hold passwords that its children should not inherit.
func NewSource(path string) Source {
	source := Source{Path: path, Variables: map[string]string{}}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) {
			_ = os.Unsetenv(name)
			if value != "" {
				source.Variables[name] = value
			}
		}
	}
	return source
}

// Load is Read that gives up when ctx ends, or after the limit of time.
func (s Source) Load(ctx context.Context) (File, Findings, error) {
	type judged struct {
		file     File
		findings Findings
	}
	result, err := input.Within(ctx, input.Member.Time, func() (judged, error) {
		file, findings, err := s.Read()
		return judged{file, findings}, err
	})
	return result.file, result.findings, err
}

// Read fails only if the source cannot be read. Its findings may include fatal ones.
func (s Source) Read() (File, Findings, error) {
	limited := input.NewReader(input.Member)
	tree, findings, err := s.load(limited)
	if err != nil {
		return File{}, nil, err
	}
	overrides, origins, unused, err := s.overrides(limited)
	if err != nil {
		return File{}, nil, err
	}
	root := newSection("", Merge(tree, overrides))
	file := readRoot(root)
	for _, finding := range root.findings(withParts) {
		if variable := origins[finding.Key]; variable != "" {
			finding.Key += " (" + variable + ")"
		}
		findings = append(findings, finding)
	}
	if !file.Access.Guarded() {
		why := "the member runs, but writes such as a switchover are refused; " + api.HowToAllowWrites
		findings = append(findings, Finding{Key: "restapi", Verdict: ReadOnly, Why: why})
	}
	return file, append(findings, unused...).sorted(), nil
}

func (s Source) load(limited *input.Reader) (tree Tree, findings Findings, err error) {
	if s.Path == "" {
		tree, findings, err = parseYAML(limited, []byte(s.Variables[wholeVariable]))
		if err != nil {
			err = fmt.Errorf("%s: %w", wholeVariable, err)
		}
		return tree, findings, err
	}
	names := filesAt(s.Path)
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("%s holds no file that ends in .yml or .yaml", s.Path)
	}
	for _, name := range names {
		data, err := readLimited(name)
		if err != nil {
			return nil, nil, err
		}
		next, found, err := parseYAML(limited, data)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		tree, findings = Merge(tree, next), append(findings, found...)
		for _, key := range nullKeys(next, "") {
			const why = "it has no value, and so counts as absent"
			findings = append(findings, Finding{Key: key, Verdict: Meaningless, Why: why})
		}
	}
	return tree, findings, nil
}

// filesAt gives a directory's YAML files in the order of their names, or else the path itself.
// A file that cannot be examined is included, so that reading it says what is wrong.
func filesAt(path string) (names []string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return []string{path}
	}
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		info, err := os.Stat(name)
		isDir := err == nil && info.IsDir()
		if !isDir && slices.Contains([]string{".yml", ".yaml"}, filepath.Ext(name)) {
			names = append(names, name)
		}
	}
	return names
}

func nullKeys(tree Tree, path string) (keys []string) {
	for key, value := range tree {
		if inner, ok := value.(Tree); ok {
			keys = append(keys, nullKeys(inner, path+key+".")...)
		} else if value == nil {
			keys = append(keys, path+key)
		}
	}
	return keys
}

func readLimited(name string) ([]byte, error) { return input.ReadFile(name, SizeLimit) }
