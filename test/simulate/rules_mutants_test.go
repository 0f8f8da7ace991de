package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// All mutants of package ha are compiled into one program, since compiling takes longer
// than catching most of them. Each function that a rule edits gets the edited body in
// front of its own, under a switch that the environment sets:
//
//	func (q Quorum) overlap() int {
//		if removedRule == "enough voters cast a ballot" {
//			return max(1, len(q.Voters)-q.Acks)
//		}
//		return max(1, len(q.Voters)-q.Acks+1)
//	}
//
// The compiler reads these files through an overlay, so the source stays as it is.

const (
	haDirectory  = "../../pkg/ha"
	ruleVariable = "HOWDAH_REMOVED_RULE"
	switchFile   = "removed_rule.go"
	switchSource = "package ha\n\nimport \"os\"\n\nvar removedRule = os.Getenv(\"" + ruleVariable + "\")\n"
)

// edit replaces text that a file of package ha holds once, inside a function. A rule
// may have one edit in each function.
type edit struct{ file, old, new string }

// insertion is code to be put at an offset of a file.
type insertion struct {
	offset int
	code   string
}

// mutatedSources gives, by name, each file that differs in the program with all mutants.
func mutatedSources(rules []rule) (map[string]string, error) {
	sources := map[string]string{switchFile: switchSource}
	insertions := map[string][]insertion{}
	for _, r := range rules {
		for _, e := range r.edits {
			source, err := os.ReadFile(filepath.Join(haDirectory, e.file))
			if err != nil {
				return nil, fmt.Errorf("rule %q: %w", r.name, err)
			}
			next, err := e.switchedBody(string(source), r.name)
			if err != nil {
				return nil, fmt.Errorf("rule %q: %w", r.name, err)
			}
			sources[e.file] = string(source)
			insertions[e.file] = append(insertions[e.file], next)
		}
	}
	for file, list := range insertions {
		// Begin at the end of the file, so that the other offsets stay true.
		slices.SortStableFunc(list, func(a, b insertion) int { return cmp.Compare(b.offset, a.offset) })
		for _, next := range list {
			sources[file] = sources[file][:next.offset] + next.code + sources[file][next.offset:]
		}
	}
	return sources, nil
}

// switchedBody gives the edited body of the function that holds the old text, under a rule's switch.
func (e edit) switchedBody(source, ruleName string) (insertion, error) {
	if count := strings.Count(source, e.old); count != 1 {
		return insertion{}, fmt.Errorf("%s holds %q %d times, not once", e.file, e.old, count)
	}
	files := token.NewFileSet()
	parsed, err := parser.ParseFile(files, e.file, source, parser.SkipObjectResolution)
	if err != nil {
		return insertion{}, err
	}
	for _, declaration := range parsed.Decls {
		function, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction {
			continue
		}
		start := files.Position(function.Body.Lbrace).Offset + 1
		body := source[start:files.Position(function.Body.Rbrace).Offset]
		if !strings.Contains(body, e.old) {
			continue
		}
		body = strings.Replace(body, e.old, e.new, 1)
		if function.Type.Results == nil {
			body += "\nreturn"
		}
		return insertion{start, fmt.Sprintf("\nif removedRule == %q {\n%s\n}\n", ruleName, body)}, nil
	}
	return insertion{}, fmt.Errorf("%s holds %q outside any function", e.file, e.old)
}

// mutants is the test program of a package, built with every mutant of package ha.
type mutants struct {
	program   string
	directory string
}

func buildMutants(t *testing.T, rules []rule, directory string) mutants {
	program := filepath.Join(t.TempDir(), "mutants.test")
	overlay := writeOverlay(t, rules)
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", program)
	build.Dir = directory
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("compile the mutants: %v\n%s", err, output)
	}
	return mutants{program: program, directory: directory}
}

// writeOverlay writes the mutated files, and gives the path of the compiler's list of them.
func writeOverlay(t *testing.T, rules []rule) string {
	sources, err := mutatedSources(rules)
	if err != nil {
		t.Fatal(err)
	}
	originals, err := filepath.Abs(haDirectory)
	if err != nil {
		t.Fatal(err)
	}
	scratch := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(scratch, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}

	replacements := map[string]string{}
	for name, source := range sources {
		replacements[filepath.Join(originals, name)] = write(name, []byte(source))
	}
	list, err := json.Marshal(struct{ Replace map[string]string }{replacements})
	if err != nil {
		t.Fatal(err)
	}
	return write("overlay.json", list)
}

// runWithout runs the tests with one rule removed, or with none if the name is empty.
func (m mutants) runWithout(t *testing.T, ruleName string, args ...string) (output string, passed bool) {
	command := exec.CommandContext(t.Context(), m.program, args...)
	command.Dir = m.directory
	command.Env = append(os.Environ(), ruleVariable+"="+ruleName)
	printed, err := command.CombinedOutput()
	if command.ProcessState == nil {
		t.Fatalf("start the mutants: %v", err)
	}
	return string(printed), err == nil
}
